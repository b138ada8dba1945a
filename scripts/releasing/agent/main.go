// Command agent is a scripted ACP agent for the release smoke tests. It is in Go so that it runs on every target.
// On every prompt it claims completion through the MCP server from session/new, as a real agent would.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
)

type object = map[string]any

type mcpServer struct {
	Command string
	Args    []string
}

func main() {
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var server mcpServer
	for {
		var request struct {
			ID     any
			Method string
			Params struct{ MCPServers []mcpServer }
		}
		if input.Decode(&request) != nil {
			return
		}
		var result object
		switch request.Method {
		case "initialize":
			result = object{"protocolVersion": 1}
		case "session/new":
			server = request.Params.MCPServers[0]
			result = object{"sessionId": "trial"}
		case "session/prompt":
			claimCompletion(server)
			result = object{"stopReason": "end_turn"}
		default:
			continue
		}
		exitOnError(output.Encode(object{"jsonrpc": "2.0", "id": request.ID, "result": result}))
	}
}

func claimCompletion(server mcpServer) {
	cmd := exec.Command(server.Command, server.Args...)
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	exitOnError(err)
	stdout, err := cmd.StdoutPipe()
	exitOnError(err)
	exitOnError(cmd.Start())
	requests, replies := json.NewEncoder(stdin), json.NewDecoder(stdout)

	// call returns the text of the result, if it has any.
	call := func(id int, method string, params object) string {
		exitOnError(requests.Encode(object{"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
		var reply struct {
			Error  any
			Result struct {
				IsError bool
				Content []struct{ Text string }
			}
		}
		exitOnError(replies.Decode(&reply))
		if reply.Error != nil || reply.Result.IsError {
			exitOnError(fmt.Errorf("%s failed: %+v", method, reply))
		}
		if len(reply.Result.Content) == 0 {
			return ""
		}
		return reply.Result.Content[0].Text
	}
	call(1, "initialize", object{"protocolVersion": "2025-06-18", "capabilities": object{}, "clientInfo": object{"name": "trial", "version": "1"}})
	// The result is one line of text, followed by the goal as JSON.
	_, goalJSON, _ := strings.Cut(call(2, "tools/call", object{"name": "get_goal", "arguments": object{}}), "\n")
	var goal object
	exitOnError(json.NewDecoder(strings.NewReader(goalJSON)).Decode(&goal))
	arguments := object{"goal_id": goal["goal_id"], "revision": goal["revision"], "action": "complete", "evidence": "It is done."}
	call(3, "tools/call", object{"name": "update_goal", "arguments": arguments})
	exitOnError(stdin.Close())
	exitOnError(cmd.Wait())
}

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
