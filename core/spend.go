package core

// Check returns InvalidParams if an amount is negative or above MaxInt.
func (s *Spend) Check() error {
	for _, kind := range SpendKinds {
		if !isInRange(*kind.Spent(s)) {
			return Errorf(InvalidParams, "%s must be at least 0", kind.Key)
		}
	}
	return nil
}

// Add adds other to s. Each amount saturates at MaxInt.
func (s *Spend) Add(other Spend) {
	if other == (Spend{}) {
		return
	}
	for _, kind := range SpendKinds {
		*kind.Spent(s) = addSaturating(*kind.Spent(s), *kind.Spent(&other))
	}
}

func (s Spend) negateAmounts() Spend {
	for _, kind := range SpendKinds {
		*kind.Spent(&s) = -*kind.Spent(&s)
	}
	return s
}

// computeIncrease returns the amount by which each field of totals exceeds that of s, or 0 where it does not.
func (s Spend) computeIncrease(totals Spend) Spend {
	for _, kind := range SpendKinds {
		*kind.Spent(&totals) = max(0, *kind.Spent(&totals)-*kind.Spent(&s))
	}
	return totals
}

func (u *Usage) addSpend(spend Spend) {
	for _, kind := range SpendKinds {
		*kind.Used(u) = addSaturating(*kind.Used(u), *kind.Spent(&spend))
	}
}

// Spend converts m to a Spend, with 0 for each nil field.
func (m *Measurements) Spend() Spend {
	var spend Spend
	for _, kind := range SpendKinds {
		*kind.Spent(&spend) = valueOrZero(*kind.Measurement(m))
	}
	return spend
}

// Check returns InvalidParams if an amount is negative or above MaxInt.
func (m *Measurements) Check() error { return new(m.Spend()).Check() }

// mergeFrom copies each non-nil field of other to m.
func (m *Measurements) mergeFrom(other *Measurements) {
	for _, kind := range SpendKinds {
		if value := *kind.Measurement(other); value != nil {
			*kind.Measurement(m) = value
		}
	}
}
