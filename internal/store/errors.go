package store

// NotCreatedError reports that a database, or its schema, has not been created yet. Its value is the message.
type NotCreatedError string

func (e NotCreatedError) Error() string { return string(e) }
