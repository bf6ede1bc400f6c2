package policy

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Limiter counts calls in this process. The zero value is ready to use.
type Limiter struct {
	mu      sync.Mutex
	buckets map[bucketKey]*rate.Limiter
	sweepAt int // the number of buckets at which full ones are forgotten
}

type bucketKey struct {
	Rate
	caller, server, tool string
}

// Take counts one call against every rate. If one is used up it counts nothing,
// and returns that rate with the wait until a call would pass.
func (l *Limiter) Take(rates []Rate, caller, server, tool string) (exceeded Rate, wait time.Duration) {
	if len(rates) == 0 {
		return Rate{}, 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	l.sweep(now)
	buckets := make([]*rate.Limiter, len(rates))
	for i, r := range rates {
		buckets[i] = l.bucket(r, caller, server, tool)
		missing := 1 - buckets[i].TokensAt(now)
		if w := time.Duration(missing * float64(r.Per) / float64(r.Calls)); w > wait {
			exceeded, wait = r, w
		}
	}
	if wait == 0 {
		for _, b := range buckets {
			b.ReserveN(now, 1)
		}
	}
	return exceeded, wait
}

// Refund takes back a call that Take has counted.
func (l *Limiter) Refund(rates []Rate, caller, server, tool string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range rates {
		l.bucket(r, caller, server, tool).ReserveN(time.Now(), -1)
	}
}

func (l *Limiter) bucket(r Rate, caller, server, tool string) *rate.Limiter {
	key := bucketKey{Rate: r, caller: caller}
	if r.PerServer {
		key.server = server
	}
	if r.PerTool {
		key.tool = tool
	}
	if l.buckets[key] == nil {
		l.buckets[key] = rate.NewLimiter(rate.Limit(float64(r.Calls)/r.Per.Seconds()), r.Calls)
	}
	return l.buckets[key]
}

// sweep keeps memory in step with the callers who are active: a full bucket is
// the same as none.
func (l *Limiter) sweep(now time.Time) {
	if l.buckets == nil {
		l.buckets = map[bucketKey]*rate.Limiter{}
	}
	if len(l.buckets) >= l.sweepAt {
		maps.DeleteFunc(l.buckets, func(_ bucketKey, b *rate.Limiter) bool { return b.TokensAt(now) >= float64(b.Burst()) })
		l.sweepAt = 2*len(l.buckets) + 1024
	}
}
