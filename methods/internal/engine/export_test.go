package engine

// QueueLength returns how many jobs are waiting for the engine's next transaction.
func (c *Conn) QueueLength() int {
	c.engine.queueMu.Lock()
	defer c.engine.queueMu.Unlock()
	return len(c.engine.queue)
}
