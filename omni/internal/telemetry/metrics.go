// Package telemetry counts calls for Prometheus, and traces them over OTLP.
package telemetry

import (
	"cmp"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"omnimcp/omni/audit"
)

// Metrics are labelled only by what the operator configured, never by what a
// caller or a server chose, so their number is bounded.
type Metrics struct {
	registry        *prometheus.Registry
	calls, searches *prometheus.CounterVec
	durations       *prometheus.HistogramVec
	bytes           *prometheus.CounterVec
}

// NewMetrics takes a function that counts the servers in each state.
func NewMetrics(states func() map[string]int) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), stateCollector(states))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return &Metrics{
		registry: registry,
		calls:    counter("omni_calls_total", "Calls, denials included.", "server", "decision", "outcome"),
		searches: counter("omni_searches_total", "Searches, by whether they found anything.", "result"),
		bytes:    counter("omni_result_bytes_total", "Bytes of results, as servers sent them and as callers got them.", "side"),
		durations: promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
			Name: "omni_call_duration_seconds", Help: "The time of calls that ran.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
		}, []string{"server"}),
	}
}

// Call counts a call that has ended.
func (m *Metrics) Call(e *audit.Event) {
	server := e.Server
	if e.UnknownServer {
		server = ""
	}
	m.calls.WithLabelValues(cmp.Or(server, "_unknown"), e.Decision, e.Outcome).Inc()
	if e.Outcome != audit.NotRun {
		m.durations.WithLabelValues(server).Observe(e.DurationMS / 1000)
		m.bytes.WithLabelValues("upstream").Add(float64(e.BytesUpstream))
		m.bytes.WithLabelValues("returned").Add(float64(e.BytesReturned))
	}
}

// Search counts a search.
func (m *Metrics) Search(hits int) {
	result := "hit"
	if hits == 0 {
		result = "empty"
	}
	m.searches.WithLabelValues(result).Inc()
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

type stateCollector func() map[string]int

var serversDesc = prometheus.NewDesc("omni_servers", "Servers by state.", []string{"state"}, nil)

func (stateCollector) Describe(to chan<- *prometheus.Desc) { to <- serversDesc }

func (c stateCollector) Collect(to chan<- prometheus.Metric) {
	for state, n := range c() {
		to <- prometheus.MustNewConstMetric(serversDesc, prometheus.GaugeValue, float64(n), state)
	}
}
