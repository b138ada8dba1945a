// Generated from schema/openrpc.json by go generate ./schema. Do not edit.

/** Activation is whether this connection may start rounds. It is never persisted. */
export type Activation = "armed" | "disarmed"

/** Actor identifies who caused an event. */
export type Actor = "host" | "user" | "model"

/** AppendTranscriptParams are the params of goals.appendTranscript. A retry is idempotent only with a requestId. */
export interface AppendTranscriptParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
  /** An idempotency key. A retry with the same requestId and params writes nothing and returns the original result. */
  requestId?: string | undefined
  /** The default is the current goal. */
  goalId?: string | undefined
  /** The default is the current goal's latest round. */
  round?: number | undefined
  entries: TranscriptMessage[]
}

/** BeforeRoundReply is a host's response to goal/beforeRound. */
export interface BeforeRoundReply {
  error?: HostError | undefined
}

/** BlockedReason describes why a goal is blocked. */
export interface BlockedReason {
  /** A machine-readable code in lower-kebab-case. */
  code: string
  /** A human-readable explanation. */
  message: string
}

/** Budget limits what a goal may spend. An absent key means no limit. */
export interface Budget {
  /** Tokens, as the host defines them. */
  tokens?: number | undefined
  /** Cost, in millionths of the host's currency unit. */
  costMicros?: number | undefined
  /** Milliseconds spent inside rounds. */
  elapsedMs?: number | undefined
  /** The number of consecutive rounds without progress at which the goal is blocked. */
  idleRounds?: number | undefined
  /** True if costMicros is the default of the run and acp commands, which never blocks a goal as unmetered. An edit of costMicros clears it. */
  defaultCost?: boolean | undefined
  /** With defaultCost, the value that tokens takes at the first usage without a cost. An edit of tokens or costMicros ends this. */
  fallbackTokens?: number | undefined
}

/** BudgetPatch is a partial update of a budget. An absent key is unchanged, and 0 removes a limit. A create rejects 0 for tokens, costMicros and elapsedMs. */
export interface BudgetPatch {
  tokens?: number | undefined
  costMicros?: number | undefined
  elapsedMs?: number | undefined
  idleRounds?: number | undefined
  /** As in a goal's budget, so that one can be passed back. Ignored without costMicros. */
  defaultCost?: boolean | undefined
  /** As in a goal's budget. Ignored without costMicros and defaultCost, or with tokens. */
  fallbackTokens?: number | undefined
}

/** CallToolParams are the params of goals.callTool. */
export interface CallToolParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
  /** An idempotency key. A retry with the same requestId and params writes nothing and returns the original result. */
  requestId?: string | undefined
  name: string
  /** The model's tool arguments, unvalidated. */
  arguments?: unknown | undefined
  /** Whether a user's message started this turn. */
  humanTurn?: boolean | undefined
  /** If false, as in a plan mode, the model can store a goal but cannot arm it. */
  drive?: boolean | undefined
  /** The round in which the model makes the call. */
  round?: number | undefined
  /** The goal of that round. With both set, update_goal needs no goal_id or revision. */
  goalId?: string | undefined
  /** Applied to a goal that the call creates. */
  limits?: GoalLimits | undefined
}

/** Callback holds the params common to every request from the sidecar to a host. */
export interface Callback {
  session: string
  /** An opaque id for this request, used in goal/stop and in the interrupted param of a later goals.run. */
  ticket: string
  goal: GoalView
}

/** CancelParams are the params of goals.cancel. */
export interface CancelParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
}

/** ChargeParams are the params of goals.charge. Charges are increments, so a retry is idempotent only with a requestId. */
export interface ChargeParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
  /** An idempotency key. A retry with the same requestId and params writes nothing and returns the original result. */
  requestId?: string | undefined
  /** The goal to charge. The default is the session's current goal, if any. */
  goalId?: string | undefined
  /** The round to charge. The default is the round in progress, if any. */
  round?: number | undefined
  /** If set, tokens and costMicros are the totals of this attempt of the round, which merge with its reports as in goals.reportRound. */
  attempt?: number | undefined
  tokens?: number | undefined
  costMicros?: number | undefined
  elapsedMs?: number | undefined
  /** Input tokens that were neither read from a cache nor reported as cacheWriteTokens. They count towards tokens. */
  inputTokens?: number | undefined
  /** Input tokens that were read from a cache. They are recorded, but do not count towards tokens. */
  cachedInputTokens?: number | undefined
  /** Input tokens that were written to a cache. They count towards tokens, and are not part of inputTokens. */
  cacheWriteTokens?: number | undefined
  /** The part of cacheWriteTokens that was written to a one-hour cache, which has a higher price. */
  cacheWrite1hTokens?: number | undefined
  /** Output tokens, including reasoning tokens. They count towards tokens. */
  outputTokens?: number | undefined
  /** The origin of the spend, such as a subagent's name. */
  source?: string | undefined
  /** The model that was called. A charge with a model and no costMicros is priced by the sidecar. */
  model?: string | undefined
  /** The service tier or speed of the call, such as priority or fast, if it has its own price. */
  priceVariant?: string | undefined
  /** True if costMicros was computed by the sidecar from its table of list prices. A caller's value is ignored. */
  listPrice?: boolean | undefined
  /** True if this is the difference between an agent's turn totals and its metered calls. */
  reconciled?: boolean | undefined
  /** True if the provider did not state the call's usage, or all of it. Such a charge needs no amount, and blocks a goal that has a token or cost budget. */
  usageUnknown?: boolean | undefined
}

/** Claim is the model's assertion that a goal is done, or blocked, which a verifier has yet to judge. */
export interface Claim {
  evidence?: string | undefined
  /** True if the model reports that it is blocked, and evidence is its reason. Only a run with verifyBlocked causes such a claim. */
  blocked?: boolean | undefined
}

/** Code identifies why a call was rejected. */
export type Code = "GOAL_NOT_FOUND" | "GOAL_ALREADY_EXISTS" | "GOAL_STALE_REVISION" | "GOAL_INVALID_OBJECTIVE" | "GOAL_INVALID_MAX_ROUNDS" | "GOAL_INVALID_BLOCK_REASON" | "GOAL_INVALID_EDIT" | "GOAL_INVALID_TRANSITION" | "GOAL_SESSION_EXISTS" | "GOAL_LOG_CORRUPT" | "GOAL_REQUEST_CONFLICT" | "GOAL_STALE_ROUND" | "GOAL_INVALID_BUDGET" | "GOAL_ALREADY_RUNNING" | "GOAL_NEEDS_VERIFIER" | "GOAL_TOO_LARGE" | "GOAL_STORE_TOO_NEW" | "GOAL_STORE_BUSY" | "GOAL_STORE_FAILED"

/** CommandParams are the params of goals.command. */
export interface CommandParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
  /** An idempotency key. A retry with the same requestId and params writes nothing and returns the original result. */
  requestId?: string | undefined
  /** The text that the user typed after /goal. */
  line: string
  /** If false, this connection does not become the goal's driver. */
  drive?: boolean | undefined
  /** Applied to a goal that the call creates. They are also the maximum values for the flags in line. */
  limits?: GoalLimits | undefined
  /** Overrides the maximum values for the flags in line, for each limit that it sets. A budget of 0 means no maximum. */
  ceiling?: GoalLimits | undefined
}

/** Completion selects who completes a goal: the model (self), or the host after verifying the model's claim (verified). */
export type Completion = "self" | "verified"

/** ContextParams are the params of goals.context. */
export interface ContextParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
}

/** ContextResult is the result of goals.context. */
export interface ContextResult {
  /** A statement of the goal for every model request, which changes only with the objective and the user's messages. It is empty if there is no unfinished goal. */
  text: string
}

/** DeleteParams are the params of goals.delete. */
export interface DeleteParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
  /** An idempotency key. A retry with the same requestId and params writes nothing and returns the original result. */
  requestId?: string | undefined
  /** If set, the session is deleted only if this is the seq of its latest event. */
  seq?: number | undefined
  /** Who makes the call: host or user. The default is host. */
  actor?: Actor | undefined
  note?: string | undefined
}

/** DeleteResult is the result of goals.delete. */
export interface DeleteResult {
  /** The sessions related to this one by a fork, as child or parent. Their copies of the events are not deleted. */
  forks: string[]
  goal: GoalView | null
  /** The seq of the session's latest event, or 0 if it has none. */
  seq: number
  /** True if the call was an idempotent retry of an earlier requestId, and this is the original result. */
  replayed?: boolean | undefined
}

/** DisarmParams are the params of goals.disarm. */
export interface DisarmParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
}

/** DriverParams are the params of goals.driver. */
export interface DriverParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
}

/** DriverReport is the status that a driver sends with each heartbeat. */
export interface DriverReport {
  state: DriverState
  /** When the driver entered the state, in milliseconds since the Unix epoch. */
  since: number
  /** When the wait or retry backoff ends, in milliseconds since the Unix epoch. */
  until?: number | undefined
  /** What the driver is waiting for, the error that it is retrying, or why it is idle. */
  reason?: string | undefined
  /** The machine name and process id of the process that runs the turns. */
  host?: string | undefined
  pid?: number | undefined
}

/** DriverResult holds the status of the session's driver, or null if there is no unexpired lease. */
export interface DriverResult {
  driver: DriverStatus | null
}

/** DriverState is a driver's current activity. */
export type DriverState = "working" | "verifying" | "waiting" | "retrying" | "idle"

/** DriverStatus is the status of a driver with an unexpired lease, visible to every process. It is advisory: it affects neither activation nor the admission of rounds. */
export interface DriverStatus {
  state: DriverState
  /** When the driver entered the state, in milliseconds since the Unix epoch. */
  since: number
  /** When the wait or retry backoff ends, in milliseconds since the Unix epoch. */
  until?: number | undefined
  /** What the driver is waiting for, the error that it is retrying, or why it is idle. */
  reason?: string | undefined
  /** The machine name and process id of the process that runs the turns. */
  host?: string | undefined
  pid?: number | undefined
  /** The goal's latest round, or 0. */
  round: number
  /** True if the reporting connection is the goal's driver, and false if it is on standby. */
  holds: boolean
  /** The time of the latest heartbeat, by the reporting process's clock. */
  seenAt: number
}

/** Dropped is the notification of why the server is closing a connection. */
export interface Dropped {
  reason: string
}

/** EmptyResult is the result of a successful call that returns no data. */
export interface EmptyResult {
}

/** EndRoundParams are the params of goals.endRound. Its amounts are cumulative totals, so the call is idempotent. */
export interface EndRoundParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
  /** An idempotency key. A retry with the same requestId and params writes nothing and returns the original result. */
  requestId?: string | undefined
  goalId: string
  round: number
  /** The attempt that tokens, costMicros and elapsedMs are the totals of. The default is 1. */
  attempt?: number | undefined
  outcome: Outcome
  /** Why the round failed or was stopped. */
  reason?: string | undefined
  tokens?: number | undefined
  costMicros?: number | undefined
  elapsedMs?: number | undefined
  /** True reports progress. False marks the round idle, overriding the fingerprint and any note. */
  progressed?: boolean | undefined
  /** Any text that identifies the turn's work. A new value counts as progress, and one that repeats a recent round's fingerprint makes the round idle. Durations and times of day in it are ignored. Only its hash is stored. */
  fingerprint?: string | undefined
  /** A summary of the turn's work, for later prompts and for users. */
  summary?: string | undefined
  /** Requests a wait before the next round. */
  wait?: WaitRequest | undefined
}

/** ErrorData is the data of the JSON-RPC error for a rejected call, whose code is -32000. */
export interface ErrorData {
  code: Code
  /** The current view, on a conflict. */
  goal?: GoalView | undefined
  /** The seq of the invalid event, for GOAL_LOG_CORRUPT. */
  seq?: number | undefined
}

/** FailureMetrics are the numbers in a failure that a fix would lower. */
export interface FailureMetrics {
  /** The number of failures that the text states. */
  count?: number | undefined
  /** The durations that the text measures, in microseconds, after the size of any truncated part. */
  measurements?: number[] | undefined
}

/** Fault identifies the first event of a session that strict replay rejects. */
export interface Fault {
  seq: number
  reason: string
}

/** Fork records the parent, time and actor of a fork. It is stored on the last event copied to the child session. */
export interface Fork {
  parent: string
  time: number
  actor: Actor
  note?: string | undefined
}

/** ForkParams are the params of goals.fork. */
export interface ForkParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
  /** An idempotency key. A retry with the same requestId and params writes nothing and returns the original result. */
  requestId?: string | undefined
  /** The new session, which must have no events. */
  child: string
  /** The seq of the last event to copy. The default is the latest. */
  throughSeq?: number | undefined
  /** Who makes the call: host or user. The default is host. */
  actor?: Actor | undefined
  note?: string | undefined
}

/** GetParams are the params of goals.get. */
export interface GetParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
}

/** GoalChanged is the notification of one committed operation. */
export interface GoalChanged {
  session: string
  goal: GoalView | null
  /** The seq of the session's latest event, or 0 if it has none. */
  seq: number
  operation: Operation
  ref: Ref
}

/** GoalLimits are the host's limits on a goal. */
export interface GoalLimits {
  /** The maximum number of rounds that the goal may start, from 1 to 2^53-1. */
  maxGoalRounds?: number | undefined
  budget?: BudgetPatch | undefined
  completion?: Completion | undefined
}

/** GoalRef is the goal id and revision that the caller expects. A complete GoalView is also accepted. */
export interface GoalRef {
  id: string
  revision: number
}

/** GoalResult is a session's goal after a call. */
export interface GoalResult {
  goal: GoalView | null
  /** The seq of the session's latest event, or 0 if it has none. */
  seq: number
  /** True if the call was an idempotent retry of an earlier requestId, and this is the original result. */
  replayed?: boolean | undefined
}

/** GoalStatus is one session's view. */
export interface GoalStatus {
  session: string
  goal: GoalView | null
  /** The seq of the session's latest event, or 0 if it has none. */
  seq: number
}

/** GoalView is a goal's state, with its activation for one connection. */
export interface GoalView {
  id: string
  revision: number
  objective: string
  phase: Phase
  maxGoalRounds: number
  blockedReason?: BlockedReason | undefined
  roundsStarted: number
  /** The creation time, in milliseconds since the Unix epoch. */
  createdAt: number
  /** The time of the latest operation, in milliseconds since the Unix epoch. It never decreases. */
  updatedAt: number
  activation: Activation
  budget: Budget
  usage: Usage
  completion: Completion
  /** The usage of each model, from the charges that name one, in order of first use. */
  models?: ModelUsage[] | undefined
  /** The code of the exhausted budget, if any. */
  exhausted?: "token-budget" | "cost-budget" | "time-budget" | undefined
  /** Present while the model's claim of completion awaits the host's verdict. */
  claim?: Claim | undefined
  /** The pending feedback, which the next round's prompt will include. */
  feedback?: string | undefined
  /** The note of the pause operation, if the goal is paused and the pause had one. */
  pauseNote?: string | undefined
  /** The directory that coding agents work in, once one has. */
  directory?: string | undefined
  /** The wait that the latest round requested. No round starts before it ends. */
  wait?: Wait | undefined
  /** The estimated spend of a coding agent's turn that is not yet in usage. If the turn is lost, it is added to usage when the goal is next resumed or completed. */
  uncharged?: Spend | undefined
}

/** HistoryEvent is one event of a session's log. */
export interface HistoryEvent {
  seq: number
  /** The time of the event, in milliseconds since the Unix epoch. */
  time: number
  type: string
  /** The payload. It is null if the event is quarantined (see setAside) and is not valid JSON. */
  data: unknown
  actor: Actor
  /** The complete budget after this change. */
  budget?: Budget | undefined
  completion?: Completion | undefined
  feedback?: string | undefined
  /** True if the feedback is from the user, and so is kept in every later prompt. */
  fromUser?: boolean | undefined
  claim?: Claim | undefined
  /** A hash of the feedback. Present on an edit with which a verifier rejects a claim. */
  rejection?: string | undefined
  /** The numbers in a rejection's feedback, by which a later rejection counts as an improvement. */
  rejectionMetrics?: FailureMetrics | undefined
  /** False on a create or resume that did not change the goal's driver. Otherwise absent. */
  drive?: boolean | undefined
  /** The directory that coding agents work in from here on. */
  directory?: string | undefined
  /** True on a pause, block or resume after which the goal's wait continues. */
  keepWait?: boolean | undefined
  note?: string | undefined
  forks?: Fork[] | undefined
  /** True if a repair has quarantined the event, so that replay skips it. */
  setAside?: boolean | undefined
}

/** HistoryParams are the params of goals.history. */
export interface HistoryParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
  /** Return events after this seq. */
  after?: number | undefined
  /** The maximum number of entries to return. The default is 100, and a value above 1,000 is treated as 1,000. */
  limit?: number | undefined
}

/** HistoryResult is a page of events, oldest first. */
export interface HistoryResult {
  events: HistoryEvent[]
  /** The value of after for the next page, or null on the last page. */
  next: number | null
}

/** HostError describes an error in a host's callback. The sidecar classifies it as transient or permanent. */
export interface HostError {
  message?: string | undefined
  /** The HTTP status code, if any. */
  status?: number | undefined
  /** The unparsed values of the Retry-After and retry-after-ms headers. */
  retryAfter?: string | undefined
  retryAfterMs?: string | undefined
  /** The value of the x-should-retry header, which overrides the status. */
  shouldRetry?: boolean | undefined
  /** The class names, codes and types of the error and its causes, such as ECONNRESET. They are not stored. */
  names?: string[] | undefined
}

/** InitializeResult describes the server. */
export interface InitializeResult {
  /** Always empty: the server has no LSP language features. */
  capabilities: Record<string, unknown>
  serverInfo: ServerInfo
  protocolVersion: number
  limits: ServerLimits
}

/** Interrupted is a callback whose reply the sidecar may not have stored. */
export interface Interrupted {
  ticket: string
  /** The host's reply to the callback, whether or not it was sent. */
  reply?: unknown | undefined
}

/** ListParams are the params of goals.list. */
export interface ListParams {
  phase?: Phase | undefined
  order?: Order | undefined
  /** The pagination cursor: the value of next in the previous page. */
  cursor?: string | undefined
  /** If true, each entry includes changedAt, at the cost of one more read per session. */
  detailed?: boolean | undefined
  /** If true, the result includes count. */
  counted?: boolean | undefined
  /** The maximum number of entries to return. The default is 100, and a value above 1,000 is treated as 1,000. */
  limit?: number | undefined
}

/** ListResult is a page of sessions. */
export interface ListResult {
  sessions: SessionEntry[]
  /** The cursor for the next page, or null on the last page. */
  next: string | null
  /** The total number of sessions in all pages, capped at 5,000. Present if counted is true. */
  count?: number | undefined
}

/** ModelUsage is the total of the charges for one model. */
export interface ModelUsage {
  /** The model's name as it was charged. After 16 names, further ones are summed under "(other)". */
  model: string
  tokens: number
  costMicros: number
  inputTokens?: number | undefined
  cachedInputTokens?: number | undefined
  cacheWriteTokens?: number | undefined
  outputTokens?: number | undefined
  /** True if some or all of costMicros was computed from list prices. */
  listPrice?: boolean | undefined
  /** The part of tokens that had no price, and so is not in costMicros. */
  unpricedTokens?: number | undefined
}

/** MutateParams are the params of goals.mutate. A member that the operation does not accept is an error. */
export interface MutateParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
  /** An idempotency key. A retry with the same requestId and params writes nothing and returns the original result. */
  requestId?: string | undefined
  operation: Operation
  /** Required for every operation except create. */
  ref?: GoalRef | undefined
  /** For create and edit. */
  objective?: string | undefined
  /** The maximum number of rounds that the goal may start, from 1 to 2^53-1. */
  maxGoalRounds?: number | undefined
  budget?: BudgetPatch | undefined
  completion?: Completion | undefined
  /** For block. */
  reason?: BlockedReason | undefined
  /** For edit: text to add to the next round's prompt. It discards a pending claim. */
  feedback?: string | undefined
  /** For create and resume: if false, this connection does not become the goal's driver. */
  drive?: boolean | undefined
  /** Who makes the call: host or user. The default is host. */
  actor?: Actor | undefined
  note?: string | undefined
}

/** MutateResult is the result of goals.mutate. */
export interface MutateResult {
  operation: Operation
  /** The goal's new revision. After a clear, it is the tombstone's revision. */
  ref: Ref
  goal: GoalView | null
  /** The seq of the session's latest event, or 0 if it has none. */
  seq: number
  /** True if the call was an idempotent retry of an earlier requestId, and this is the original result. */
  replayed?: boolean | undefined
}

/** Operation is one of the seven mutations of a goal. */
export type Operation = "create" | "edit" | "pause" | "resume" | "complete" | "block" | "clear"

/** Order is the sort order of a listing: by session name, most recently written first, or goals that need a user's attention first. */
export type Order = "session" | "recent" | "attention"

/** Outcome is how a round ended. */
export type Outcome = "done" | "failed" | "stopped" | "lost"

/** Phase is a goal's lifecycle state. */
export type Phase = "active" | "paused" | "blocked" | "complete"

/** Ref identifies one revision of one goal. */
export interface Ref {
  id: string
  revision: number
}

/** RejectClaimParams are the params of goals.rejectClaim. */
export interface RejectClaimParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
  /** An idempotency key. A retry with the same requestId and params writes nothing and returns the original result. */
  requestId?: string | undefined
  ref: GoalRef
  /** Why the claim is rejected. Text over the size limit is truncated in the middle. */
  feedback?: string | undefined
}

/** ReopenParams are the params of goals.reopen. A limit that is set replaces the completed goal's remaining allowance. */
export interface ReopenParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
  /** An idempotency key. A retry with the same requestId and params writes nothing and returns the original result. */
  requestId?: string | undefined
  /** The maximum number of rounds that the goal may start, from 1 to 2^53-1. */
  maxGoalRounds?: number | undefined
  budget?: BudgetPatch | undefined
  completion?: Completion | undefined
  /** If false, this connection does not become the goal's driver. */
  drive?: boolean | undefined
  /** Who makes the call: host or user. The default is host. */
  actor?: Actor | undefined
  note?: string | undefined
}

/** ReportDriverParams are the params of goals.reportDriver. */
export interface ReportDriverParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
  /** The driver's status. If absent, the connection releases its lease. */
  driver?: DriverReport | undefined
}

/** ReportRoundParams are the params of goals.reportRound. Amounts are cumulative: the maximum reported for an attempt is used. */
export interface ReportRoundParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
  /** An idempotency key. A retry with the same requestId and params writes nothing and returns the original result. */
  requestId?: string | undefined
  goalId: string
  round: number
  /** The attempt number. The default is 1. A round's spend is the sum over its attempts. */
  attempt?: number | undefined
  tokens?: number | undefined
  costMicros?: number | undefined
  elapsedMs?: number | undefined
  /** Whether the round made progress. If absent, the round does not affect the count of idle rounds. */
  progressed?: boolean | undefined
}

/** RetryRequest requests a retry of the same round, as after a transient error. */
export interface RetryRequest {
  /** The minimum delay before the retry, in milliseconds. */
  ms?: number | undefined
  reason?: string | undefined
}

/** RoundRefusal is why a round was not admitted. */
export type RoundRefusal = "no-goal" | "paused" | "blocked" | "complete" | "disarmed" | "claim-pending" | "waiting" | "replayed"

/** RoundTranscript holds consecutive entries of one round. */
export interface RoundTranscript {
  goalId: string
  round: number
  entries: TranscriptEntry[]
}

/** RunEnded notifies a host that called goals.run with serve that one goal's run has ended. The call continues. */
export interface RunEnded {
  session: string
  reason: RunReason
  goal: GoalView | null
  /** The number of rounds that this run started. */
  rounds: number
  /** The error message, if a callback failed permanently. A client then raises the callback's original error. */
  failure?: string | undefined
}

/** RunParams are the params of goals.run. */
export interface RunParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
  /** True if the host handles goal/verify. Required for a goal with verified completion. */
  verify?: boolean | undefined
  /** True if goal/verify also judges the model's reports that it is blocked, as claims with blocked set. It requires verify. */
  verifyBlocked?: boolean | undefined
  /** True if the host handles goal/beforeRound. */
  beforeRound?: boolean | undefined
  /** Wait while the goal is paused, blocked or disarmed, instead of returning. */
  waitForResume?: boolean | undefined
  /** Run each goal of the session when it becomes armed, until cancelled. */
  serve?: boolean | undefined
  /** A round's maximum total backoff between attempts after transient errors, in milliseconds. The default is 15 minutes, and 0 disables retries. */
  retryForMs?: number | undefined
  /** A round's maximum total wait for rate-limit resets that a provider states, in milliseconds. The default is 6 hours. */
  maxResetMs?: number | undefined
  /** The timeout of goal/verify, in milliseconds. The default is 30 minutes. */
  verifyTimeoutMs?: number | undefined
  /** The host's machine name and process id, as goals.driver reports them. The defaults are the sidecar's own. */
  host?: string | undefined
  pid?: number | undefined
  /** The last callback of a run whose connection was lost. Its spend is stored exactly once, before the run starts. */
  interrupted?: Interrupted | undefined
}

/** RunReason is why a run ended: the goal's phase, no-goal, disarmed or cancelled. */
export type RunReason = "complete" | "blocked" | "paused" | "no-goal" | "disarmed" | "cancelled"

/** RunResult describes why a run of a goal ended. */
export interface RunResult {
  reason: RunReason
  goal: GoalView | null
  /** The number of rounds that this run started. */
  rounds: number
  /** The error message, if a callback failed permanently. A client then raises the callback's original error. */
  failure?: string | undefined
}

/** ServerInfo is the server's name and version. */
export interface ServerInfo {
  name: string
  version: string
}

/** ServerLimits are the maximum sizes of requests, values and pages. */
export interface ServerLimits {
  messageBytes: number
  objectiveBytes: number
  textBytes: number
  sessionBytes: number
  requestIdBytes: number
  batchCalls: number
  nesting: number
  pageEntries: number
  pageBytes: number
}

/** SessionEntry is one session of a listing. */
export interface SessionEntry {
  session: string
  goal: GoalView | null
  /** The seq of the session's latest event, or 0 if it has none. */
  seq: number
  /** Present if the session's log is corrupt. goal is then null. */
  fault?: Fault | undefined
  /** Present if a driver has an unexpired lease on the session. */
  driver?: DriverStatus | undefined
  /** The time of the latest event of any type, such as a round or a charge. Present if detailed is true. */
  changedAt?: number | undefined
}

/** Spend is an amount of tokens, cost and elapsed time. */
export interface Spend {
  tokens?: number | undefined
  costMicros?: number | undefined
  elapsedMs?: number | undefined
}

/** StartRoundParams are the params of goals.startRound. */
export interface StartRoundParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
  /** An idempotency key. A retry with the same requestId and params writes nothing and returns the original result. */
  requestId?: string | undefined
  /** If set, the round starts only if the goal is at this revision. */
  ref?: GoalRef | undefined
  /** Promises a call of goals.endRound. The feedback in the prompt then stays pending until a round ends with outcome done. */
  willEnd?: boolean | undefined
  /** Who makes the call: host or user. The default is host. */
  actor?: Actor | undefined
  note?: string | undefined
}

/** StartRoundResult has round and prompt if the round was admitted, and reason otherwise. */
export interface StartRoundResult {
  admitted: boolean
  round?: number | undefined
  prompt?: string | undefined
  /** The text of goals.context at the start of the round. */
  context?: string | undefined
  reason?: RoundRefusal | undefined
  goal: GoalView | null
  /** The seq of the session's latest event, or 0 if it has none. */
  seq: number
  /** True if the call was an idempotent retry of an earlier requestId, and this is the original result. */
  replayed?: boolean | undefined
}

/** Stop notifies a host to cancel a callback. The host must still respond to the callback, with its spend so far. */
export interface Stop {
  session: string
  ticket: string
  reason: StopReason
}

/** StopReason is why a callback should stop. */
export type StopReason = "paused" | "blocked" | "completed" | "cleared" | "edited" | "disarmed" | "exhausted" | "cancelled" | "store-away" | "timeout"

/** TellParams are the params of goals.tell. */
export interface TellParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
  /** An idempotency key. A retry with the same requestId and params writes nothing and returns the original result. */
  requestId?: string | undefined
  /** The user's feedback, or reply to the model's question. */
  text: string
  /** Whether this connection becomes the driver if the call resumes the goal. The default is true, unless another connection has a driver lease on the session. */
  drive?: boolean | undefined
}

/** TextResult is the result of a model's tool call or a user's /goal command. */
export interface TextResult {
  isError: boolean
  /** The text to show to the model or the user. */
  text: string
  goal: GoalView | null
  /** The seq of the session's latest event, or 0 if it has none. */
  seq: number
  /** True if the call was an idempotent retry of an earlier requestId, and this is the original result. */
  replayed?: boolean | undefined
}

/** Tool describes one tool to a model. */
export interface Tool {
  name: string
  description: string
  /** A JSON Schema for the arguments. */
  inputSchema: Record<string, unknown>
}

/** ToolsParams are the params of goals.tools. */
export interface ToolsParams {
  /** If true, return only the smaller tools for calls that are bound to a round by goalId and round. */
  forRound?: boolean | undefined
}

/** ToolsResult holds the tool definitions and instructions that a host passes to its model. */
export interface ToolsResult {
  tools: Tool[]
  /** Text for the system prompt. */
  instructions: string
}

/** TranscriptEntry is a stored message, or a marker for omitted ones. */
export interface TranscriptEntry {
  kind: TranscriptKind
  /** The tool's name or title, or the check's command. */
  title?: string | undefined
  /** The message, a tool's input or output, or a check's output. Text over the size limit is truncated in the middle. */
  text?: string | undefined
  /** True for the result of a tool call or check that failed. */
  failed?: boolean | undefined
  /** In milliseconds since the Unix epoch. The default is the time of the call. */
  time?: number | undefined
  /** True if the text continues that of the previous entry, which was on an earlier page. */
  continues?: boolean | undefined
  /** For the kind omitted, the size of the omitted entries as JSON. */
  omittedBytes?: number | undefined
}

/** TranscriptKind is the type of a transcript entry. */
export type TranscriptKind = "prompt" | "reply" | "tool" | "result" | "denial" | "check" | "notice" | "omitted"

/** TranscriptMessage is one prompt, reply, tool call, tool result, denied permission, check output or notice. */
export interface TranscriptMessage {
  kind: TranscriptKind
  /** The tool's name or title, or the check's command. */
  title?: string | undefined
  /** The message, a tool's input or output, or a check's output. Text over the size limit is truncated in the middle. */
  text?: string | undefined
  /** True for the result of a tool call or check that failed. */
  failed?: boolean | undefined
  /** In milliseconds since the Unix epoch. The default is the time of the call. */
  time?: number | undefined
}

/** TranscriptParams are the params of goals.transcript. */
export interface TranscriptParams {
  /** The host's identifier for a conversation: an opaque, case-sensitive, non-empty string. */
  session: string
  /** Return only this goal's entries. The default is the current goal if round is set, and otherwise every goal of the session. */
  goalId?: string | undefined
  /** Return only this round's entries. They always fit in one page. */
  round?: number | undefined
  /** Return entries after this cursor. */
  after?: number | undefined
}

/** TranscriptResult is one page of a session's transcripts, in the order in which they were written. */
export interface TranscriptResult {
  rounds: RoundTranscript[]
  /** The value of after that returns the entries after this page, including those that are not written yet. */
  cursor: number
  /** True if more entries may already be stored. */
  more: boolean
}

/** TurnReply is a host's response to goal/turn. Its tokens and cost are the attempt's totals, excluding any charges. The sidecar measures elapsed time itself, and ignores unknown members. */
export interface TurnReply {
  tokens?: number | undefined
  costMicros?: number | undefined
  elapsedMs?: number | undefined
  /** Input tokens that were neither read from a cache nor reported as cacheWriteTokens. They count towards tokens. */
  inputTokens?: number | undefined
  /** Input tokens that were read from a cache. They are recorded, but do not count towards tokens. */
  cachedInputTokens?: number | undefined
  /** Input tokens that were written to a cache. They count towards tokens, and are not part of inputTokens. */
  cacheWriteTokens?: number | undefined
  /** The part of cacheWriteTokens that was written to a one-hour cache, which has a higher price. */
  cacheWrite1hTokens?: number | undefined
  /** Output tokens, including reasoning tokens. They count towards tokens. */
  outputTokens?: number | undefined
  /** The model that was called. If the reply has no costMicros, the sidecar prices its tokens. */
  model?: string | undefined
  /** The service tier or speed of the calls, such as priority or fast, if it has its own price. */
  priceVariant?: string | undefined
  /** True reports progress. False marks the round idle, overriding the fingerprint and any note. */
  progressed?: boolean | undefined
  /** Any text that identifies the turn's work. A new value counts as progress, and one that repeats a recent round's fingerprint makes the round idle. Durations and times of day in it are ignored. Only its hash is stored. */
  fingerprint?: string | undefined
  /** A summary of the turn's work, for later prompts and for users. */
  summary?: string | undefined
  /** Requests a wait before the next round. */
  wait?: WaitRequest | undefined
  retry?: RetryRequest | undefined
  /** The goals.charge calls that failed or got no response, each with its requestId. The sidecar retries them. */
  charges?: ChargeParams[] | undefined
  /** Present if the turn failed. A JSON-RPC error response with a HostError as its data is equivalent. */
  error?: HostError | undefined
}

/** TurnRequest is the params of goal/turn, which requests one round of work from the host. */
export interface TurnRequest {
  session: string
  /** An opaque id for this request, used in goal/stop and in the interrupted param of a later goals.run. */
  ticket: string
  goal: GoalView
  round: number
  /** The attempt number, which starts at 1 and increases with each retry of the round. */
  attempt: number
  prompt: string
  /** The text of goals.context at the start of the round. */
  context: string
}

/** UnwatchParams are the params of goals.unwatch. */
export interface UnwatchParams {
  /** The session to stop watching. If absent, all of the connection's watches end. */
  session?: string | undefined
}

/** Usage is a goal's total spend, from the host's reports and charges. */
export interface Usage {
  tokens: number
  costMicros: number
  elapsedMs: number
  /** The number of consecutive latest rounds, since the last resume, that were reported without progress. */
  idleRounds: number
  /** The totals of the charges that itemized their tokens. cachedInputTokens is not included in tokens. */
  inputTokens?: number | undefined
  cachedInputTokens?: number | undefined
  cacheWriteTokens?: number | undefined
  outputTokens?: number | undefined
}

/** VerifyReply is a host's response to goal/verify. If neither complete nor block is set, the claim is rejected. */
export interface VerifyReply {
  complete?: boolean | undefined
  /** Why the claim is rejected. */
  feedback?: string | undefined
  /** Why the claim cannot be verified. The goal is blocked, and the claim is verified again after a resume. For a claim with blocked set, it upholds the model's report. */
  block?: string | undefined
  tokens?: number | undefined
  costMicros?: number | undefined
  elapsedMs?: number | undefined
  /** Input tokens that were neither read from a cache nor reported as cacheWriteTokens. They count towards tokens. */
  inputTokens?: number | undefined
  /** Input tokens that were read from a cache. They are recorded, but do not count towards tokens. */
  cachedInputTokens?: number | undefined
  /** Input tokens that were written to a cache. They count towards tokens, and are not part of inputTokens. */
  cacheWriteTokens?: number | undefined
  /** The part of cacheWriteTokens that was written to a one-hour cache, which has a higher price. */
  cacheWrite1hTokens?: number | undefined
  /** Output tokens, including reasoning tokens. They count towards tokens. */
  outputTokens?: number | undefined
  /** The model that was called. If the reply has no costMicros, the sidecar prices its tokens. */
  model?: string | undefined
  /** The service tier or speed of the calls, such as priority or fast, if it has its own price. */
  priceVariant?: string | undefined
  error?: HostError | undefined
}

/** Wait is a delay between two rounds. Feedback or a new objective ends it early, as does a resume of a goal that is already running. */
export interface Wait {
  ms: number
  /** The end time, in milliseconds since the Unix epoch. */
  until: number
  reason?: string | undefined
  /** The number of consecutive waits, including this one. It is 0 in a wait for a provider's rate limit to reset. */
  inARow: number
  /** The coding agent whose rate limit the goal is waiting for, if any. */
  provider?: string | undefined
}

/** WaitRequest requests a wait before the next round. */
export interface WaitRequest {
  /** The duration in milliseconds. The default is 1 minute and the maximum is 6 hours. Consecutive waits back off exponentially, up to 1 hour. */
  ms?: number | undefined
  /** What the goal is waiting for. */
  reason?: string | undefined
}

/** WatchParams are the params of goals.watch. */
export interface WatchParams {
  /** The session to watch. If absent, every session is watched. */
  session?: string | undefined
}

/** WatchResult has goal and seq for a watch on one session, and is empty for a watch on all sessions. */
export interface WatchResult {
  goal?: GoalView | null | undefined
  seq?: number | undefined
}

/** The params and the result of each method. */
export interface Methods {
  "goals.get": { params: GetParams; result: GoalResult }
  "goals.mutate": { params: MutateParams; result: MutateResult }
  "goals.startRound": { params: StartRoundParams; result: StartRoundResult }
  "goals.reportRound": { params: ReportRoundParams; result: GoalResult }
  "goals.charge": { params: ChargeParams; result: GoalResult }
  "goals.endRound": { params: EndRoundParams; result: GoalResult }
  "goals.rejectClaim": { params: RejectClaimParams; result: GoalResult }
  "goals.tell": { params: TellParams; result: GoalResult }
  "goals.reopen": { params: ReopenParams; result: GoalResult }
  "goals.driver": { params: DriverParams; result: DriverResult }
  "goals.reportDriver": { params: ReportDriverParams; result: EmptyResult }
  "goals.run": { params: RunParams; result: RunResult }
  "goals.cancel": { params: CancelParams; result: EmptyResult }
  "goals.disarm": { params: DisarmParams; result: GoalResult }
  "goals.fork": { params: ForkParams; result: GoalResult }
  "goals.delete": { params: DeleteParams; result: DeleteResult }
  "goals.history": { params: HistoryParams; result: HistoryResult }
  "goals.list": { params: ListParams; result: ListResult }
  "goals.watch": { params: WatchParams; result: WatchResult }
  "goals.unwatch": { params: UnwatchParams; result: EmptyResult }
  "goals.tools": { params: ToolsParams; result: ToolsResult }
  "goals.context": { params: ContextParams; result: ContextResult }
  "goals.callTool": { params: CallToolParams; result: TextResult }
  "goals.command": { params: CommandParams; result: TextResult }
  "initialize": { params: object; result: InitializeResult }
  "initialized": { params: object; result: null }
  "shutdown": { params: object; result: null }
  "exit": { params: object; result: null }
  "rpc.discover": { params: object; result: Record<string, unknown> }
  "goals.transcript": { params: TranscriptParams; result: TranscriptResult }
  "goals.appendTranscript": { params: AppendTranscriptParams; result: EmptyResult }
}

/** The methods whose params have a requestId. */
export const methodsWithRequestId: ReadonlySet<string> = new Set([
  "goals.mutate",
  "goals.startRound",
  "goals.reportRound",
  "goals.charge",
  "goals.endRound",
  "goals.rejectClaim",
  "goals.tell",
  "goals.reopen",
  "goals.fork",
  "goals.delete",
  "goals.callTool",
  "goals.command",
  "goals.appendTranscript",
])
