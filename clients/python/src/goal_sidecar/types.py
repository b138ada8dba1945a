"""Generated from schema/openrpc.json by go generate ./schema. Do not edit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypedDict

Activation = Literal["armed", "disarmed"]
Actor = Literal["host", "user", "model"]
Code = Literal["GOAL_NOT_FOUND", "GOAL_ALREADY_EXISTS", "GOAL_STALE_REVISION", "GOAL_INVALID_OBJECTIVE", "GOAL_INVALID_MAX_ROUNDS", "GOAL_INVALID_BLOCK_REASON", "GOAL_INVALID_EDIT", "GOAL_INVALID_TRANSITION", "GOAL_SESSION_EXISTS", "GOAL_LOG_CORRUPT", "GOAL_REQUEST_CONFLICT", "GOAL_STALE_ROUND", "GOAL_INVALID_BUDGET", "GOAL_ALREADY_RUNNING", "GOAL_NEEDS_VERIFIER", "GOAL_TOO_LARGE", "GOAL_STORE_TOO_NEW", "GOAL_STORE_BUSY", "GOAL_STORE_FAILED"]
Completion = Literal["self", "verified"]
DriverState = Literal["working", "verifying", "waiting", "retrying", "idle"]
Operation = Literal["create", "edit", "pause", "resume", "complete", "block", "clear"]
Order = Literal["session", "recent", "attention"]
Outcome = Literal["done", "failed", "stopped", "lost"]
Phase = Literal["active", "paused", "blocked", "complete"]
RoundRefusal = Literal["no-goal", "paused", "blocked", "complete", "disarmed", "claim-pending", "waiting", "replayed"]
RunReason = Literal["complete", "blocked", "paused", "no-goal", "disarmed", "cancelled"]
StopReason = Literal["paused", "blocked", "completed", "cleared", "edited", "disarmed", "exhausted", "cancelled", "store-away", "timeout"]
TranscriptKind = Literal["prompt", "reply", "tool", "result", "denial", "check", "notice", "omitted"]

# The methods whose params have a requestId.
METHODS_WITH_REQUEST_ID = {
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
}


@dataclass(slots=True)
class BlockedReason:
    """BlockedReason describes why a goal is blocked."""

    code: str
    """A machine-readable code in lower-kebab-case."""
    message: str
    """A human-readable explanation."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> BlockedReason:
        return BlockedReason(
            wire["code"],
            wire["message"],
        )


@dataclass(slots=True)
class Budget:
    """Budget limits what a goal may spend. An absent key means no limit."""

    tokens: int | None = None
    """Tokens, as the host defines them."""
    cost_micros: int | None = None
    """Cost, in millionths of the host's currency unit."""
    elapsed_ms: int | None = None
    """Milliseconds spent inside rounds."""
    idle_rounds: int | None = None
    """The number of consecutive rounds without progress at which the goal is blocked."""
    default_cost: bool | None = None
    """True if costMicros is the default of the run and acp commands, which never blocks a goal as unmetered. An edit of costMicros clears it."""
    fallback_tokens: int | None = None
    """With defaultCost, the value that tokens takes at the first usage without a cost. An edit of tokens or costMicros ends this."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> Budget:
        return Budget(
            wire.get("tokens"),
            wire.get("costMicros"),
            wire.get("elapsedMs"),
            wire.get("idleRounds"),
            wire.get("defaultCost"),
            wire.get("fallbackTokens"),
        )


@dataclass(slots=True)
class BudgetPatch:
    """BudgetPatch is a partial update of a budget. An absent key is unchanged, and 0 removes a limit. A create rejects 0 for tokens, costMicros and elapsedMs."""

    tokens: int | None = None
    cost_micros: int | None = None
    elapsed_ms: int | None = None
    idle_rounds: int | None = None
    default_cost: bool | None = None
    """As in a goal's budget, so that one can be passed back. Ignored without costMicros."""
    fallback_tokens: int | None = None
    """As in a goal's budget. Ignored without costMicros and defaultCost, or with tokens."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> BudgetPatch:
        return BudgetPatch(
            wire.get("tokens"),
            wire.get("costMicros"),
            wire.get("elapsedMs"),
            wire.get("idleRounds"),
            wire.get("defaultCost"),
            wire.get("fallbackTokens"),
        )


@dataclass(slots=True)
class Claim:
    """Claim is the model's assertion that a goal is done, or blocked, which a verifier has yet to judge."""

    evidence: str | None = None
    blocked: bool | None = None
    """True if the model reports that it is blocked, and evidence is its reason. Only a run with verifyBlocked causes such a claim."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> Claim:
        return Claim(
            wire.get("evidence"),
            wire.get("blocked"),
        )


@dataclass(slots=True)
class ContextResult:
    """ContextResult is the result of goals.context."""

    text: str
    """A statement of the goal for every model request, which changes only with the objective and the user's messages. It is empty if there is no unfinished goal."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> ContextResult:
        return ContextResult(
            wire["text"],
        )


@dataclass(slots=True)
class DeleteResult:
    """DeleteResult is the result of goals.delete."""

    forks: list[str]
    """The sessions related to this one by a fork, as child or parent. Their copies of the events are not deleted."""
    goal: GoalView | None
    seq: int
    """The seq of the session's latest event, or 0 if it has none."""
    replayed: bool | None = None
    """True if the call was an idempotent retry of an earlier requestId, and this is the original result."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> DeleteResult:
        return DeleteResult(
            [item for item in wire["forks"]],
            None if wire.get("goal") is None else GoalView.from_wire(wire["goal"]),
            wire["seq"],
            wire.get("replayed"),
        )


@dataclass(slots=True)
class DriverResult:
    """DriverResult holds the status of the session's driver, or null if there is no unexpired lease."""

    driver: DriverStatus | None

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> DriverResult:
        return DriverResult(
            None if wire.get("driver") is None else DriverStatus.from_wire(wire["driver"]),
        )


@dataclass(slots=True)
class DriverStatus:
    """DriverStatus is the status of a driver with an unexpired lease, visible to every process. It is advisory: it affects neither activation nor the admission of rounds."""

    state: DriverState
    since: int
    """When the driver entered the state, in milliseconds since the Unix epoch."""
    round: int
    """The goal's latest round, or 0."""
    holds: bool
    """True if the reporting connection is the goal's driver, and false if it is on standby."""
    seen_at: int
    """The time of the latest heartbeat, by the reporting process's clock."""
    until: int | None = None
    """When the wait or retry backoff ends, in milliseconds since the Unix epoch."""
    reason: str | None = None
    """What the driver is waiting for, the error that it is retrying, or why it is idle."""
    host: str | None = None
    """The machine name and process id of the process that runs the turns."""
    pid: int | None = None

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> DriverStatus:
        return DriverStatus(
            wire["state"],
            wire["since"],
            wire["round"],
            wire["holds"],
            wire["seenAt"],
            wire.get("until"),
            wire.get("reason"),
            wire.get("host"),
            wire.get("pid"),
        )


@dataclass(slots=True)
class Dropped:
    """Dropped is the notification of why the server is closing a connection."""

    reason: str

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> Dropped:
        return Dropped(
            wire["reason"],
        )


@dataclass(slots=True)
class EmptyResult:
    """EmptyResult is the result of a successful call that returns no data."""


    @staticmethod
    def from_wire(wire: dict[str, Any]) -> EmptyResult:
        return EmptyResult(
        )


@dataclass(slots=True)
class ErrorData:
    """ErrorData is the data of the JSON-RPC error for a rejected call, whose code is -32000."""

    code: Code
    goal: GoalView | None = None
    """The current view, on a conflict."""
    seq: int | None = None
    """The seq of the invalid event, for GOAL_LOG_CORRUPT."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> ErrorData:
        return ErrorData(
            wire["code"],
            None if wire.get("goal") is None else GoalView.from_wire(wire["goal"]),
            wire.get("seq"),
        )


@dataclass(slots=True)
class FailureMetrics:
    """FailureMetrics are the numbers in a failure that a fix would lower."""

    count: int | None = None
    """The number of failures that the text states."""
    measurements: list[int] | None = None
    """The durations that the text measures, in microseconds, after the size of any truncated part."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> FailureMetrics:
        return FailureMetrics(
            wire.get("count"),
            None if wire.get("measurements") is None else [item for item in wire["measurements"]],
        )


@dataclass(slots=True)
class Fault:
    """Fault identifies the first event of a session that strict replay rejects."""

    seq: int
    reason: str

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> Fault:
        return Fault(
            wire["seq"],
            wire["reason"],
        )


@dataclass(slots=True)
class Fork:
    """Fork records the parent, time and actor of a fork. It is stored on the last event copied to the child session."""

    parent: str
    time: int
    actor: Actor
    note: str | None = None

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> Fork:
        return Fork(
            wire["parent"],
            wire["time"],
            wire["actor"],
            wire.get("note"),
        )


@dataclass(slots=True)
class GoalChanged:
    """GoalChanged is the notification of one committed operation."""

    session: str
    goal: GoalView | None
    seq: int
    """The seq of the session's latest event, or 0 if it has none."""
    operation: Operation
    ref: Ref

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> GoalChanged:
        return GoalChanged(
            wire["session"],
            None if wire.get("goal") is None else GoalView.from_wire(wire["goal"]),
            wire["seq"],
            wire["operation"],
            Ref.from_wire(wire["ref"]),
        )


@dataclass(slots=True)
class GoalLimits:
    """GoalLimits are the host's limits on a goal."""

    max_goal_rounds: int | None = None
    """The maximum number of rounds that the goal may start, from 1 to 2^53-1."""
    budget: BudgetPatch | None = None
    completion: Completion | None = None

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> GoalLimits:
        return GoalLimits(
            wire.get("maxGoalRounds"),
            None if wire.get("budget") is None else BudgetPatch.from_wire(wire["budget"]),
            wire.get("completion"),
        )


@dataclass(slots=True)
class GoalRef:
    """GoalRef is the goal id and revision that the caller expects. A complete GoalView is also accepted."""

    id: str
    revision: int

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> GoalRef:
        return GoalRef(
            wire["id"],
            wire["revision"],
        )


@dataclass(slots=True)
class GoalResult:
    """GoalResult is a session's goal after a call."""

    goal: GoalView | None
    seq: int
    """The seq of the session's latest event, or 0 if it has none."""
    replayed: bool | None = None
    """True if the call was an idempotent retry of an earlier requestId, and this is the original result."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> GoalResult:
        return GoalResult(
            None if wire.get("goal") is None else GoalView.from_wire(wire["goal"]),
            wire["seq"],
            wire.get("replayed"),
        )


@dataclass(slots=True)
class GoalStatus:
    """GoalStatus is one session's view."""

    session: str
    goal: GoalView | None
    seq: int
    """The seq of the session's latest event, or 0 if it has none."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> GoalStatus:
        return GoalStatus(
            wire["session"],
            None if wire.get("goal") is None else GoalView.from_wire(wire["goal"]),
            wire["seq"],
        )


@dataclass(slots=True)
class GoalView:
    """GoalView is a goal's state, with its activation for one connection."""

    id: str
    revision: int
    objective: str
    phase: Phase
    max_goal_rounds: int
    rounds_started: int
    created_at: int
    """The creation time, in milliseconds since the Unix epoch."""
    updated_at: int
    """The time of the latest operation, in milliseconds since the Unix epoch. It never decreases."""
    activation: Activation
    budget: Budget
    usage: Usage
    completion: Completion
    blocked_reason: BlockedReason | None = None
    models: list[ModelUsage] | None = None
    """The usage of each model, from the charges that name one, in order of first use."""
    exhausted: Literal["token-budget", "cost-budget", "time-budget"] | None = None
    """The code of the exhausted budget, if any."""
    claim: Claim | None = None
    """Present while the model's claim of completion awaits the host's verdict."""
    feedback: str | None = None
    """The pending feedback, which the next round's prompt will include."""
    pause_note: str | None = None
    """The note of the pause operation, if the goal is paused and the pause had one."""
    directory: str | None = None
    """The directory that coding agents work in, once one has."""
    wait: Wait | None = None
    """The wait that the latest round requested. No round starts before it ends."""
    uncharged: Spend | None = None
    """The estimated spend of a coding agent's turn that is not yet in usage. If the turn is lost, it is added to usage when the goal is next resumed or completed."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> GoalView:
        return GoalView(
            wire["id"],
            wire["revision"],
            wire["objective"],
            wire["phase"],
            wire["maxGoalRounds"],
            wire["roundsStarted"],
            wire["createdAt"],
            wire["updatedAt"],
            wire["activation"],
            Budget.from_wire(wire["budget"]),
            Usage.from_wire(wire["usage"]),
            wire["completion"],
            None if wire.get("blockedReason") is None else BlockedReason.from_wire(wire["blockedReason"]),
            None if wire.get("models") is None else [ModelUsage.from_wire(item) for item in wire["models"]],
            wire.get("exhausted"),
            None if wire.get("claim") is None else Claim.from_wire(wire["claim"]),
            wire.get("feedback"),
            wire.get("pauseNote"),
            wire.get("directory"),
            None if wire.get("wait") is None else Wait.from_wire(wire["wait"]),
            None if wire.get("uncharged") is None else Spend.from_wire(wire["uncharged"]),
        )


@dataclass(slots=True)
class HistoryEvent:
    """HistoryEvent is one event of a session's log."""

    seq: int
    time: int
    """The time of the event, in milliseconds since the Unix epoch."""
    type: str
    data: Any
    """The payload. It is null if the event is quarantined (see setAside) and is not valid JSON."""
    actor: Actor
    budget: Budget | None = None
    """The complete budget after this change."""
    completion: Completion | None = None
    feedback: str | None = None
    from_user: bool | None = None
    """True if the feedback is from the user, and so is kept in every later prompt."""
    claim: Claim | None = None
    rejection: str | None = None
    """A hash of the feedback. Present on an edit with which a verifier rejects a claim."""
    rejection_metrics: FailureMetrics | None = None
    """The numbers in a rejection's feedback, by which a later rejection counts as an improvement."""
    drive: bool | None = None
    """False on a create or resume that did not change the goal's driver. Otherwise absent."""
    directory: str | None = None
    """The directory that coding agents work in from here on."""
    keep_wait: bool | None = None
    """True on a pause, block or resume after which the goal's wait continues."""
    note: str | None = None
    forks: list[Fork] | None = None
    set_aside: bool | None = None
    """True if a repair has quarantined the event, so that replay skips it."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> HistoryEvent:
        return HistoryEvent(
            wire["seq"],
            wire["time"],
            wire["type"],
            wire["data"],
            wire["actor"],
            None if wire.get("budget") is None else Budget.from_wire(wire["budget"]),
            wire.get("completion"),
            wire.get("feedback"),
            wire.get("fromUser"),
            None if wire.get("claim") is None else Claim.from_wire(wire["claim"]),
            wire.get("rejection"),
            None if wire.get("rejectionMetrics") is None else FailureMetrics.from_wire(wire["rejectionMetrics"]),
            wire.get("drive"),
            wire.get("directory"),
            wire.get("keepWait"),
            wire.get("note"),
            None if wire.get("forks") is None else [Fork.from_wire(item) for item in wire["forks"]],
            wire.get("setAside"),
        )


@dataclass(slots=True)
class HistoryResult:
    """HistoryResult is a page of events, oldest first."""

    events: list[HistoryEvent]
    next: int | None
    """The value of after for the next page, or null on the last page."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> HistoryResult:
        return HistoryResult(
            [HistoryEvent.from_wire(item) for item in wire["events"]],
            wire["next"],
        )


@dataclass(slots=True)
class InitializeResult:
    """InitializeResult describes the server."""

    capabilities: dict[str, Any]
    """Always empty: the server has no LSP language features."""
    server_info: ServerInfo
    protocol_version: int
    limits: ServerLimits

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> InitializeResult:
        return InitializeResult(
            wire["capabilities"],
            ServerInfo.from_wire(wire["serverInfo"]),
            wire["protocolVersion"],
            ServerLimits.from_wire(wire["limits"]),
        )


@dataclass(slots=True)
class ListResult:
    """ListResult is a page of sessions."""

    sessions: list[SessionEntry]
    next: str | None
    """The cursor for the next page, or null on the last page."""
    count: int | None = None
    """The total number of sessions in all pages, capped at 5,000. Present if counted is true."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> ListResult:
        return ListResult(
            [SessionEntry.from_wire(item) for item in wire["sessions"]],
            wire["next"],
            wire.get("count"),
        )


@dataclass(slots=True)
class ModelUsage:
    """ModelUsage is the total of the charges for one model."""

    model: str
    """The model's name as it was charged. After 16 names, further ones are summed under "(other)"."""
    tokens: int
    cost_micros: int
    input_tokens: int | None = None
    cached_input_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    list_price: bool | None = None
    """True if some or all of costMicros was computed from list prices."""
    unpriced_tokens: int | None = None
    """The part of tokens that had no price, and so is not in costMicros."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> ModelUsage:
        return ModelUsage(
            wire["model"],
            wire["tokens"],
            wire["costMicros"],
            wire.get("inputTokens"),
            wire.get("cachedInputTokens"),
            wire.get("cacheWriteTokens"),
            wire.get("outputTokens"),
            wire.get("listPrice"),
            wire.get("unpricedTokens"),
        )


@dataclass(slots=True)
class MutateResult:
    """MutateResult is the result of goals.mutate."""

    operation: Operation
    ref: Ref
    """The goal's new revision. After a clear, it is the tombstone's revision."""
    goal: GoalView | None
    seq: int
    """The seq of the session's latest event, or 0 if it has none."""
    replayed: bool | None = None
    """True if the call was an idempotent retry of an earlier requestId, and this is the original result."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> MutateResult:
        return MutateResult(
            wire["operation"],
            Ref.from_wire(wire["ref"]),
            None if wire.get("goal") is None else GoalView.from_wire(wire["goal"]),
            wire["seq"],
            wire.get("replayed"),
        )


@dataclass(slots=True)
class Ref:
    """Ref identifies one revision of one goal."""

    id: str
    revision: int

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> Ref:
        return Ref(
            wire["id"],
            wire["revision"],
        )


@dataclass(slots=True)
class RoundTranscript:
    """RoundTranscript holds consecutive entries of one round."""

    goal_id: str
    round: int
    entries: list[TranscriptEntry]

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> RoundTranscript:
        return RoundTranscript(
            wire["goalId"],
            wire["round"],
            [TranscriptEntry.from_wire(item) for item in wire["entries"]],
        )


@dataclass(slots=True)
class RunResult:
    """RunResult describes why a run of a goal ended."""

    reason: RunReason
    goal: GoalView | None
    rounds: int
    """The number of rounds that this run started."""
    failure: str | None = None
    """The error message, if a callback failed permanently. A client then raises the callback's original error."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> RunResult:
        return RunResult(
            wire["reason"],
            None if wire.get("goal") is None else GoalView.from_wire(wire["goal"]),
            wire["rounds"],
            wire.get("failure"),
        )


@dataclass(slots=True)
class ServerInfo:
    """ServerInfo is the server's name and version."""

    name: str
    version: str

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> ServerInfo:
        return ServerInfo(
            wire["name"],
            wire["version"],
        )


@dataclass(slots=True)
class ServerLimits:
    """ServerLimits are the maximum sizes of requests, values and pages."""

    message_bytes: int
    objective_bytes: int
    text_bytes: int
    session_bytes: int
    request_id_bytes: int
    batch_calls: int
    nesting: int
    page_entries: int
    page_bytes: int

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> ServerLimits:
        return ServerLimits(
            wire["messageBytes"],
            wire["objectiveBytes"],
            wire["textBytes"],
            wire["sessionBytes"],
            wire["requestIdBytes"],
            wire["batchCalls"],
            wire["nesting"],
            wire["pageEntries"],
            wire["pageBytes"],
        )


@dataclass(slots=True)
class SessionEntry:
    """SessionEntry is one session of a listing."""

    session: str
    goal: GoalView | None
    seq: int
    """The seq of the session's latest event, or 0 if it has none."""
    fault: Fault | None = None
    """Present if the session's log is corrupt. goal is then null."""
    driver: DriverStatus | None = None
    """Present if a driver has an unexpired lease on the session."""
    changed_at: int | None = None
    """The time of the latest event of any type, such as a round or a charge. Present if detailed is true."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> SessionEntry:
        return SessionEntry(
            wire["session"],
            None if wire.get("goal") is None else GoalView.from_wire(wire["goal"]),
            wire["seq"],
            None if wire.get("fault") is None else Fault.from_wire(wire["fault"]),
            None if wire.get("driver") is None else DriverStatus.from_wire(wire["driver"]),
            wire.get("changedAt"),
        )


@dataclass(slots=True)
class Spend:
    """Spend is an amount of tokens, cost and elapsed time."""

    tokens: int | None = None
    cost_micros: int | None = None
    elapsed_ms: int | None = None

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> Spend:
        return Spend(
            wire.get("tokens"),
            wire.get("costMicros"),
            wire.get("elapsedMs"),
        )


@dataclass(slots=True)
class StartRoundResult:
    """StartRoundResult has round and prompt if the round was admitted, and reason otherwise."""

    admitted: bool
    goal: GoalView | None
    seq: int
    """The seq of the session's latest event, or 0 if it has none."""
    round: int | None = None
    prompt: str | None = None
    context: str | None = None
    """The text of goals.context at the start of the round."""
    reason: RoundRefusal | None = None
    replayed: bool | None = None
    """True if the call was an idempotent retry of an earlier requestId, and this is the original result."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> StartRoundResult:
        return StartRoundResult(
            wire["admitted"],
            None if wire.get("goal") is None else GoalView.from_wire(wire["goal"]),
            wire["seq"],
            wire.get("round"),
            wire.get("prompt"),
            wire.get("context"),
            wire.get("reason"),
            wire.get("replayed"),
        )


@dataclass(slots=True)
class TextResult:
    """TextResult is the result of a model's tool call or a user's /goal command."""

    is_error: bool
    text: str
    """The text to show to the model or the user."""
    goal: GoalView | None
    seq: int
    """The seq of the session's latest event, or 0 if it has none."""
    replayed: bool | None = None
    """True if the call was an idempotent retry of an earlier requestId, and this is the original result."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> TextResult:
        return TextResult(
            wire["isError"],
            wire["text"],
            None if wire.get("goal") is None else GoalView.from_wire(wire["goal"]),
            wire["seq"],
            wire.get("replayed"),
        )


@dataclass(slots=True)
class Tool:
    """Tool describes one tool to a model."""

    name: str
    description: str
    input_schema: dict[str, Any]
    """A JSON Schema for the arguments."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> Tool:
        return Tool(
            wire["name"],
            wire["description"],
            wire["inputSchema"],
        )


@dataclass(slots=True)
class ToolsResult:
    """ToolsResult holds the tool definitions and instructions that a host passes to its model."""

    tools: list[Tool]
    instructions: str
    """Text for the system prompt."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> ToolsResult:
        return ToolsResult(
            [Tool.from_wire(item) for item in wire["tools"]],
            wire["instructions"],
        )


@dataclass(slots=True)
class TranscriptEntry:
    """TranscriptEntry is a stored message, or a marker for omitted ones."""

    kind: TranscriptKind
    title: str | None = None
    """The tool's name or title, or the check's command."""
    text: str | None = None
    """The message, a tool's input or output, or a check's output. Text over the size limit is truncated in the middle."""
    failed: bool | None = None
    """True for the result of a tool call or check that failed."""
    time: int | None = None
    """In milliseconds since the Unix epoch. The default is the time of the call."""
    continues: bool | None = None
    """True if the text continues that of the previous entry, which was on an earlier page."""
    omitted_bytes: int | None = None
    """For the kind omitted, the size of the omitted entries as JSON."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> TranscriptEntry:
        return TranscriptEntry(
            wire["kind"],
            wire.get("title"),
            wire.get("text"),
            wire.get("failed"),
            wire.get("time"),
            wire.get("continues"),
            wire.get("omittedBytes"),
        )


@dataclass(slots=True)
class TranscriptMessage:
    """TranscriptMessage is one prompt, reply, tool call, tool result, denied permission, check output or notice."""

    kind: TranscriptKind
    title: str | None = None
    """The tool's name or title, or the check's command."""
    text: str | None = None
    """The message, a tool's input or output, or a check's output. Text over the size limit is truncated in the middle."""
    failed: bool | None = None
    """True for the result of a tool call or check that failed."""
    time: int | None = None
    """In milliseconds since the Unix epoch. The default is the time of the call."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> TranscriptMessage:
        return TranscriptMessage(
            wire["kind"],
            wire.get("title"),
            wire.get("text"),
            wire.get("failed"),
            wire.get("time"),
        )


@dataclass(slots=True)
class TranscriptResult:
    """TranscriptResult is one page of a session's transcripts, in the order in which they were written."""

    rounds: list[RoundTranscript]
    cursor: int
    """The value of after that returns the entries after this page, including those that are not written yet."""
    more: bool
    """True if more entries may already be stored."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> TranscriptResult:
        return TranscriptResult(
            [RoundTranscript.from_wire(item) for item in wire["rounds"]],
            wire["cursor"],
            wire["more"],
        )


@dataclass(slots=True)
class Usage:
    """Usage is a goal's total spend, from the host's reports and charges."""

    tokens: int
    cost_micros: int
    elapsed_ms: int
    idle_rounds: int
    """The number of consecutive latest rounds, since the last resume, that were reported without progress."""
    input_tokens: int | None = None
    """The totals of the charges that itemized their tokens. cachedInputTokens is not included in tokens."""
    cached_input_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> Usage:
        return Usage(
            wire["tokens"],
            wire["costMicros"],
            wire["elapsedMs"],
            wire["idleRounds"],
            wire.get("inputTokens"),
            wire.get("cachedInputTokens"),
            wire.get("cacheWriteTokens"),
            wire.get("outputTokens"),
        )


@dataclass(slots=True)
class Wait:
    """Wait is a delay between two rounds. Feedback or a new objective ends it early, as does a resume of a goal that is already running."""

    ms: int
    until: int
    """The end time, in milliseconds since the Unix epoch."""
    in_a_row: int
    """The number of consecutive waits, including this one. It is 0 in a wait for a provider's rate limit to reset."""
    reason: str | None = None
    provider: str | None = None
    """The coding agent whose rate limit the goal is waiting for, if any."""

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> Wait:
        return Wait(
            wire["ms"],
            wire["until"],
            wire["inARow"],
            wire.get("reason"),
            wire.get("provider"),
        )


@dataclass(slots=True)
class WatchResult:
    """WatchResult has goal and seq for a watch on one session, and is empty for a watch on all sessions."""

    goal: GoalView | None = None
    seq: int | None = None

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> WatchResult:
        return WatchResult(
            None if wire.get("goal") is None else GoalView.from_wire(wire["goal"]),
            wire.get("seq"),
        )


class BudgetDict(TypedDict, total=False):
    """BudgetPatch is a partial update of a budget. An absent key is unchanged, and 0 removes a limit. A create rejects 0 for tokens, costMicros and elapsedMs."""

    tokens: int | None
    cost_micros: int | None
    elapsed_ms: int | None
    idle_rounds: int | None
    default_cost: bool | None
    fallback_tokens: int | None


class GoalLimitsDict(TypedDict, total=False):
    """GoalLimits are the host's limits on a goal."""

    max_goal_rounds: int | None
    budget: Budget | BudgetPatch | BudgetDict | None
    completion: Completion | None
