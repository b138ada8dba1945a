package report

import "github.com/goal-sidecar/goal-sidecar/core"

// maxSpendPoints bounds a spendSeries. It is about the width of the chart in pixels.
const maxSpendPoints = 600

// spendPoint is the goal's cumulative spend and its limits at one time.
type spendPoint struct {
	epochMs      int64
	spent, limit core.Spend
}

// spendSeries samples a goal's spend over time. It retains the first point, and the latest of each interval.
type spendSeries struct {
	points     []spendPoint
	intervalMs int64
}

func (s *spendSeries) addSample(epochMs int64, goal *core.Goal) {
	point := spendPoint{
		epochMs: epochMs,
		spent:   core.Spend{Tokens: goal.Usage.Tokens, CostMicros: goal.Usage.CostMicros},
		limit:   core.Spend{Tokens: goal.Budget.Tokens, CostMicros: goal.Budget.CostMicros},
	}
	if count := len(s.points); count > 0 {
		last := &s.points[count-1]
		if last.spent == point.spent && last.limit == point.limit {
			return
		}
		point.epochMs = max(epochMs, last.epochMs)
	}
	s.addPoint(point)
	for len(s.points) > maxSpendPoints {
		points := s.points
		s.points, s.intervalMs = points[:0], 2*max(1, s.intervalMs)
		for _, point := range points {
			s.addPoint(point)
		}
	}
}

func (s *spendSeries) addPoint(point spendPoint) {
	interval := max(1, s.intervalMs)
	if count := len(s.points); count > 1 && s.points[count-1].epochMs/interval == point.epochMs/interval {
		s.points[count-1] = point
		return
	}
	s.points = append(s.points, point)
}
