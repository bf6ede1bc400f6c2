package storage

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"omnimcp/omni/config"
)

// outsideDialer reaches a cluster, also through the nodes that it announced
// on the last connection.
func outsideDialer(c config.NATS) (func(context.Context, ...nats.Option) (*nats.Conn, error), error) {
	seed, err := parseURLs(c.URL)
	if err != nil {
		return nil, err
	}
	settings, err := outsideOptions(c)
	if err != nil {
		return nil, err
	}
	var last *nats.Conn
	return func(ctx context.Context, opts ...nats.Option) (*nats.Conn, error) {
		opts = append(append(opts, settings...), nats.SetCustomDialer(contextDialer{ctx}))
		conn, err := nats.Connect(c.URL, opts...)
		if err != nil && last != nil {
			conn, err = dialAnnounced(last, seed, opts, err)
		}
		if err != nil {
			return nil, fmt.Errorf("connecting to NATS at %s: %w", seed.Host, err)
		}
		last = conn
		return conn, nil
	}, nil
}

func dialAnnounced(last *nats.Conn, seed *url.URL, opts []nats.Option, cause error) (*nats.Conn, error) {
	for _, announced := range last.Servers() {
		node, err := url.Parse(announced)
		if err != nil || node.Host == seed.Host {
			continue
		}
		node.Scheme, node.User = seed.Scheme, seed.User
		if conn, err := nats.Connect(node.String(), opts...); err == nil {
			return conn, nil
		}
	}
	return nil, cause
}

// parseURLs returns the first address. Its error quotes none, since they may
// hold passwords.
func parseURLs(list string) (first *url.URL, err error) {
	for address := range strings.SplitSeq(list, ",") {
		if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
			address = "nats://" + address
		}
		u, err := url.Parse(address)
		if err != nil || u.Hostname() == "" || strings.HasPrefix(u.Scheme, "http") {
			return nil, errors.New("nats.url must look like nats://HOST:4222 or tls://HOST:4222, with commas between several")
		}
		if first == nil {
			first = u
		}
	}
	return first, nil
}

func outsideOptions(c config.NATS) ([]nats.Option, error) {
	opts := []nats.Option{nats.PingInterval(2 * time.Second), nats.UserInfo(c.User, c.Password), nats.Token(c.Token)}
	for _, file := range []struct {
		key, path string
		option    nats.Option
	}{
		{"credentials", c.Credentials, nats.UserCredentials(c.Credentials)},
		{"tls_ca", c.TLSCA, nats.RootCAs(c.TLSCA)},
		{"tls_cert", c.TLSCert, nats.ClientCert(c.TLSCert, c.TLSKey)},
	} {
		if file.path == "" {
			continue
		}
		_, err := os.Stat(file.path)
		if err == nil {
			err = file.option(&nats.Options{})
		}
		if err != nil {
			return nil, fmt.Errorf("nats.%s: %w", file.key, err)
		}
		opts = append(opts, file.option)
	}
	return opts, nil
}

// contextDialer lets Close interrupt a dial to a host that never answers.
type contextDialer struct{ ctx context.Context }

func (d contextDialer) Dial(network, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: nats.DefaultTimeout}).DialContext(d.ctx, network, address)
}
