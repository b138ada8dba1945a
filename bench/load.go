//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"strconv"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
)

// call is a request, and text that its reply must contain.
type call struct{ method, params, expected string }

// callGenerator produces a sequence of calls, one at a time. It takes the reply to its previous call, or nil at first, and returns the next.
type callGenerator func(reply []byte) call

const unlimitedCalls = 1 << 40

// runLoad keeps one call of each generator in flight, checks every reply, and returns calls per second.
// It stops after maxCalls calls or maxDuration, whichever comes first.
func runLoad(transport testserver.Transport, generators []callGenerator, maxCalls int, maxDuration time.Duration) float64 {
	expectedTexts := make([]string, len(generators))
	var request []byte
	sent, replyCount, startTime := 0, 0, time.Now()
	send := func(i int, reply []byte) {
		next := generators[i](reply)
		request = strconv.AppendInt(append(request[:0], `{"jsonrpc":"2.0","id":`...), int64(i), 10)
		request = append(append(append(request, `,"method":"`...), next.method...), `","params":`...)
		transport.Send(append(append(request, next.params...), '}'))
		expectedTexts[i] = next.expected
		sent++
	}
	for i := range generators {
		send(i, nil)
	}
	panicOnError(transport.Flush())
	for replyCount < sent {
		reply := must(transport.Receive())
		if i, isReply := parseReplyID(reply); isReply {
			replyCount++
			isResult := bytes.Contains(reply[:min(len(reply), 48)], []byte(`"result"`))
			if !isResult || !bytes.Contains(reply, []byte(expectedTexts[i])) {
				log.Panicf("expected %s in %.600s", expectedTexts[i], reply)
			}
			if sent < maxCalls && time.Since(startTime) < maxDuration {
				send(i, reply)
			}
		}
		if !transport.Buffered() {
			panicOnError(transport.Flush())
		}
	}
	return float64(replyCount) / time.Since(startTime).Seconds()
}

// parseReplyID returns a reply's id, or false for a notification. Every measured server writes the id first, so no JSON parser is needed.
func parseReplyID(message []byte) (int, bool) {
	rest, isReply := bytes.CutPrefix(bytes.TrimPrefix(message[1:], []byte(`"jsonrpc":"2.0",`)), []byte(`"id":`))
	id := 0
	for i := 0; isReply && rest[i] != ','; i++ {
		id = 10*id + int(rest[i]-'0')
	}
	return id, isReply
}

// callServer makes one call and returns its reply.
func callServer(transport testserver.Transport, c call) []byte {
	transport.Send(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":0,"method":%q,"params":%s}`, c.method, c.params))
	panicOnError(transport.Flush())
	for {
		reply := must(transport.Receive())
		if _, isReply := parseReplyID(reply); isReply {
			if !bytes.Contains(reply, []byte(`"result"`)) || !bytes.Contains(reply, []byte(c.expected)) {
				log.Panicf("expected %s in %.600s", c.expected, reply)
			}
			return reply
		}
	}
}

// extractTextAfter returns the text between marker and the next double quote.
func extractTextAfter(reply []byte, marker string) string {
	_, rest, _ := bytes.Cut(reply, []byte(marker))
	text, _, _ := bytes.Cut(rest, []byte(`"`))
	return string(text)
}

var shortObjective = strings.Repeat("Ship the release. ", 6)[:94]

// goal is a session in the sidecar's protocol, which the reference server also implements.
type goal struct {
	// paramsPrefix starts the params of each call: an opening brace and the session member.
	paramsPrefix string
	id           string
	// objective is a JSON string without its quotes.
	objective       string
	revision, round int
}

func newGoal(transport testserver.Transport, name, objective string) *goal {
	quoted := must(json.Marshal(objective))
	g := &goal{paramsPrefix: `{"session":"` + name + `"`, objective: string(quoted[1 : len(quoted)-1])}
	g.id = extractGoalID(callServer(transport, g.createGoal()))
	return g
}

func extractGoalID(reply []byte) string { return "goal-" + extractTextAfter(reply, `"id":"goal-`) }

// createGoal clears id, which the caller must set from the reply. So does reopenGoal.
func (g *goal) createGoal() call {
	g.id, g.revision, g.round = "", 1, 0
	return call{"goals.mutate", g.paramsPrefix + `,"operation":"create","maxGoalRounds":1000000000,"objective":"` + g.objective + `"}`, `"revision":1`}
}

func (g *goal) reopenGoal([]byte) call {
	g.id, g.revision, g.round = "", 2, 0
	return call{"goals.reopen", g.paramsPrefix + "}", g.formatRevision()}
}

func (g *goal) formatRef() string {
	return `,"ref":{"id":"` + g.id + `","revision":` + strconv.Itoa(g.revision) + "}"
}

// buildRevisionCall returns a call that increments the revision.
func (g *goal) buildRevisionCall(method, members string) call {
	g.revision++
	return call{method, g.paramsPrefix + members + "}", g.formatRevision()}
}

func (g *goal) mutateGoal(operation, members string) call {
	return g.buildRevisionCall("goals.mutate", `,"operation":"`+operation+`"`+g.formatRef()+members)
}

func (g *goal) sendFeedback([]byte) call {
	return g.buildRevisionCall("goals.tell", `,"text":"Use staging"`)
}

func (g *goal) claimCompletion([]byte) call {
	arguments := fmt.Sprintf(`{"goal_id":"%s","revision":%d,"action":"complete"}`, g.id, g.revision)
	return g.buildRevisionCall("goals.callTool", `,"name":"update_goal","humanTurn":true,"arguments":`+arguments)
}

func (g *goal) rejectClaim([]byte) call {
	return g.buildRevisionCall("goals.rejectClaim", g.formatRef())
}

// endRound puts the objective in the fingerprint, so that its size scales with the table's inputs.
func (g *goal) endRound([]byte) call {
	members := fmt.Sprintf(`,"goalId":"%s","round":%d,"outcome":"done","fingerprint":"step %[2]d: %s"}`, g.id, g.round, g.objective)
	return call{"goals.endRound", g.paramsPrefix + members, `"idleRounds":0`}
}

func (g *goal) formatRevision() string { return `"revision":` + strconv.Itoa(g.revision) }

func (g *goal) editObjective([]byte) call {
	return g.mutateGoal("edit", `,"objective":"`+strconv.Itoa(100000+g.revision)+g.objective+`"`)
}

func (g *goal) getGoal([]byte) call {
	return call{"goals.get", g.paramsPrefix + "}", g.formatRevision()}
}

func (g *goal) startRound([]byte) call {
	g.round++
	return call{"goals.startRound", g.paramsPrefix + "}", `"round":` + strconv.Itoa(g.round)}
}

// newReportGenerator returns a generator that increases the latest round's tokens on each call, so that each report is written.
func (g *goal) newReportGenerator() callGenerator {
	tokens := 0
	return func([]byte) call {
		tokens++
		members := fmt.Sprintf(`,"goalId":"%s","round":%d,"tokens":%d}`, g.id, g.round, tokens)
		return call{"goals.reportRound", g.paramsPrefix + members, `"usage":{"tokens":` + strconv.Itoa(tokens)}
	}
}

func millisecondsSince(since time.Time) float64 {
	return float64(time.Since(since)) / float64(time.Millisecond)
}
