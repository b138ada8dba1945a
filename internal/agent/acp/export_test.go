package acp

// StartMeter exposes startMeter, so that a test can act as the agent's exporter without a process.
func StartMeter(launch *Launch) (meter *Meter, byTurnReason string, closeMeter func()) {
	meter = startMeter(launch)
	return meter, meter.byTurnReason, meter.close
}
