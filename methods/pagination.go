package methods

import "github.com/goal-sidecar/goal-sidecar/schema"

// pageLimiter enforces the pagination limits on one page's entry count and size.
type pageLimiter struct {
	request                 request
	limit, count, byteCount int
}

// tryAdd reports whether an entry of about size bytes fits in the page, and counts it if so.
func (p *pageLimiter) tryAdd(size int) bool {
	if p.count == p.limit || p.count > 0 && p.byteCount+size > schema.MaxPageBytes {
		return false
	}
	p.count++
	p.byteCount += size
	p.request.AddResponseBytes(size)
	return true
}
