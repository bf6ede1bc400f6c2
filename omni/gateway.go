// Package omni is the gateway: four tools that stand in for many servers, and
// the one path that every call takes.
//
// A program that opens a [Gateway] must call [RunHelpers] first in main.
package omni

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"omnimcp/index"
	"omnimcp/omni/audit"
	"omnimcp/omni/config"
	"omnimcp/omni/internal/policy"
	"omnimcp/omni/internal/storage"
	"omnimcp/omni/internal/telemetry"
	"omnimcp/projection"
	"omnimcp/registry"
	"omnimcp/upstream"
)

const (
	defaultStartWait = 8 * time.Second
	drainTime        = 10 * time.Second
)

// RunHelpers returns at once, unless this process was started by a gateway to
// host NATS or to run jq: then it does that, and exits.
func RunHelpers() {
	projection.RunWorker()
	storage.RunHelper()
}

// Options configure a [Gateway]. Config and DataDir are required.
type Options struct {
	Config  *config.Config
	DataDir string
	// ReadOnly refuses every tool that is not known to be a read.
	ReadOnly bool
	// Resident is set by a process that stays. Only it starts the servers that
	// have keep_running.
	Resident bool
	// HostNATS runs the embedded server in this process, unless another does
	// already. It suits a long-running server.
	HostNATS bool
	// StartWait is how long a search waits for a server whose tools are not
	// known yet. Zero means 8 seconds.
	StartWait time.Duration
	Version   string
	Logger    *slog.Logger
}

// A Gateway is safe for concurrent use.
type Gateway struct {
	opts Options
	log  *slog.Logger

	store     *storage.Store
	audit     *audit.Log
	registry  *registry.Registry
	pool      *upstream.Pool
	search    *searchIndex
	jq        *projection.Runner
	results   *resultStore
	approvals *storage.Bucket
	sealer    *sealer
	tracer    *telemetry.Tracer
	metrics   *telemetry.Metrics
	limiter   policy.Limiter
	admission admission

	// The catalog is out of date while it was built from fewer than changes.
	building sync.Mutex
	built    atomic.Pointer[catalog]
	changes  atomic.Int64
	// changed wakes the goroutine that rebuilds, and tells clients of new tools.
	changed  chan struct{}
	watchers sync.Map // *frontend to nothing
	asks     sync.Map // askKey to *ask
	warned   sync.Map // what the log has been told
	warnings atomic.Int64

	ctx  context.Context // ends with Close
	stop context.CancelFunc
	work sync.WaitGroup
}

// Open returns at once. NATS, registries and servers are reached in the background.
func Open(opts Options) (_ *Gateway, err error) {
	opts.StartWait = cmp.Or(opts.StartWait, defaultStartWait)
	cfg := opts.Config
	g := &Gateway{opts: opts, log: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)), changed: make(chan struct{}, 1), jq: projection.NewRunner()}
	g.ctx, g.stop = context.WithCancel(context.Background())
	rules, err := compileRules(cfg, opts.ReadOnly)
	if err != nil {
		return nil, err
	}
	if g.tracer, err = telemetry.NewTracer(cfg.Telemetry); err != nil {
		return nil, err
	}
	if g.store, err = storage.Open(storage.Options{DataDir: opts.DataDir, NATS: cfg.NATS, InProcess: opts.HostNATS, Logger: g.log}); err != nil {
		return nil, err
	}
	if g.pool, err = g.newPool(g.listChanged); err != nil {
		return nil, cmp.Or(err, g.store.Close())
	}
	g.audit = audit.Open(g.store, cfg.Audit, g.log)
	g.metrics = telemetry.NewMetrics(g.countStates)
	model := SearchModel(cfg.Search, opts.DataDir)
	if model != nil {
		model.Patience = opts.StartWait / 4
	}
	g.search = newSearchIndex(index.New(index.Options{Logger: g.log, Model: model}))
	g.results = newResultStore(g.store, cfg.Results)
	g.approvals = g.store.Bucket(storage.BucketSpec{Name: "approvals", Version: 1, TTL: maxApprovalTTL, MaxBytes: 64 << 20})
	g.sealer = newSealer(g.store)
	g.registry = registry.Open(registry.Options{
		State:       g.store.Bucket(storage.BucketSpec{Name: "registry", Version: 1}),
		Copies:      g.store.Bucket(storage.BucketSpec{Name: "sources", Version: 1, MaxBytes: 512 << 20}),
		OnChange:    func() { g.changes.Add(1); g.wake() },
		CheckPolicy: checkPolicy,
		Audit:       g.recordChange,
		Logger:      g.log,
	})
	g.registry.SetSources(sources(cfg))
	g.install(g.build(rules))
	g.work.Go(g.followChanges)
	return g, nil
}

func (g *Gateway) newPool(onChange func(string, *upstream.List)) (*upstream.Pool, error) {
	return upstream.NewPool(upstream.Options{
		Lists:       listStore{g.store.Bucket(storage.BucketSpec{Name: "lists", Version: 1, MaxBytes: 512 << 20})},
		Credentials: newCredentials(g.opts.DataDir),
		OnChange:    onChange,
		Version:     g.opts.Version,
		Logger:      g.log,
	})
}

type listStore struct{ *storage.Bucket }

func (s listStore) Load(ctx context.Context, key string) ([]byte, error) {
	value, _, err := s.Get(ctx, key)
	return value, err
}

func (s listStore) Save(ctx context.Context, key string, value []byte) error {
	return s.Put(ctx, key, value)
}

// Close lets running calls finish for up to ten seconds, then stops every server.
func (g *Gateway) Close() {
	g.admission.drain(drainTime)
	g.stop()
	g.registry.Close()
	g.work.Wait()
	g.pool.Close()
	g.jq.Close()
	g.admission.drain(drainTime) // the calls that were cut short still store their outcomes
	g.search.close()
	g.audit.Close()
	g.tracer.Close()
	_ = g.store.Close() // it cannot fail
}

// Reload replaces the config. Servers whose settings are the same, and calls
// that are running, are not disturbed. After an error the old config serves.
func (g *Gateway) Reload(cfg *config.Config) error {
	rules, err := compileRules(cfg, g.opts.ReadOnly)
	if err != nil {
		return err
	}
	g.building.Lock()
	defer g.building.Unlock()
	old, next := g.built.Load(), g.build(rules)
	if old.auth.Required() && !next.auth.Required() {
		return fmt.Errorf("%s would switch authentication off; restart Omni if you mean that", cfg.Path)
	}
	for name, s := range next.byName {
		if was := old.byName[name]; s.problem != "" && was != nil && was.up != nil && cfg.Servers[name].Registry == "" {
			return fmt.Errorf("%s: %s", name, s.problem)
		}
	}
	if keys := restartKeys(old.cfg, cfg); keys != "" {
		g.log.Warn("some settings change only with a restart", "keys", keys)
	}
	g.registry.SetSources(sources(cfg))
	g.install(next)
	g.changes.Add(1) // sources may have gone
	g.wake()
	return nil
}

// Audit returns the audit stream.
func (g *Gateway) Audit() *audit.Log { return g.audit }

// Registry returns the registry that feeds the gateway.
func (g *Gateway) Registry() *registry.Registry { return g.registry }

// Ready waits until the shared state and the registry's sources have been read.
func (g *Gateway) Ready(ctx context.Context) error {
	_, err := g.settled(ctx)
	return cmp.Or(err, g.store.Ready(ctx))
}

func (g *Gateway) recordChange(ctx context.Context, by, action, target, detail string) error {
	return g.audit.Change(ctx, audit.Change{Header: g.audit.NewHeader(by, ""), Action: action, Target: target, Detail: g.catalog().redactor().RecordText(detail)})
}

func (g *Gateway) wake() {
	select {
	case g.changed <- struct{}{}:
	default:
	}
}

func (g *Gateway) followChanges() {
	for g.ctx.Err() == nil {
		select {
		case <-g.ctx.Done():
		case <-g.changed:
			g.catalog()
			for watcher := range g.watchers.Range {
				watcher.(*frontend).announce()
			}
			sleep(g.ctx, 50*time.Millisecond) // changes come in bursts
		}
	}
}

// warn logs a text once, or again after many others: servers choose some of the words.
func (g *Gateway) warn(text string) {
	const remembered = 10_000
	if _, told := g.warned.LoadOrStore(text, true); !told {
		g.log.Warn(text)
		if g.warnings.Add(1)%remembered == 0 {
			g.warned.Clear()
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
