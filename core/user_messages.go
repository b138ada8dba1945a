package core

import "slices"

// UserMessage is feedback from the goal's owner. Unlike Goal.Feedback, it is retained after a round has handled it.
type UserMessage struct {
	// Question is the model's question that Text answers, or "".
	Question string `json:"question,omitzero"`
	Text     string `json:"text"`
}

// maxUserMessageBytes bounds the total size of a goal's UserMessages. Past it, the oldest are evicted.
const maxUserMessageBytes = 4 * MaxNoteBytes

// addUserMessage allocates a new slice, because copies of the goal share the old one.
func (g *Goal) addUserMessage(text string) {
	message := UserMessage{Text: TruncateMiddle(text, MaxNoteBytes)}
	if reason := g.BlockedReason; reason != nil && reason.Code == NeedsInput {
		const maxQuestionBytes = 1000
		message.Question = TruncateMiddle(reason.Message, maxQuestionBytes)
	}
	messages := slices.DeleteFunc(slices.Clone(g.UserMessages), func(earlier UserMessage) bool { return earlier == message })
	messages = append(messages, message)
	totalBytes := 0
	for i, retained := range slices.Backward(messages) {
		totalBytes += len(retained.Question) + len(retained.Text)
		if totalBytes > maxUserMessageBytes {
			messages = messages[i+1:]
			break
		}
	}
	g.UserMessages = messages
}
