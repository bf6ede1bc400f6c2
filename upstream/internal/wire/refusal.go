package wire

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// refusal explains an HTTP status that is not a success. Only redirects and the
// era probe's errors go on to the SDK, which gives up a whole legacy session
// over one refused request.
func (rt *roundTripper) refusal(req *http.Request, m message, resp *http.Response, x *Exchange) ([]byte, error) {
	body := readExplanation(resp)
	reply, err := scan(body)
	status := resp.StatusCode
	switch {
	case rt.sessionExpired(req, status, body):
		err = fmt.Errorf("%w: the server ended its session", ErrLost)
	case isRedirect(resp):
		body, err = nil, nil
	case err != nil || reply.err == nil || status == http.StatusUnauthorized ||
		status == http.StatusForbidden || status == http.StatusTooManyRequests:
		err = statusError(resp, body)
	case x != nil:
		return nil, parseError(reply.err) // the tool's own code may have raised it
	case m.method != "server/discover":
		err = statusError(resp, body)
	}
	// A proxy sends 5xx, and 303 and 408 too, after passing a request on.
	if x != nil && status < 500 && status != http.StatusSeeOther && status != http.StatusRequestTimeout {
		x.sent.Store(false)
	}
	return body, err
}

// sessionExpired also recognises the 400 with which many servers, copying an
// SDK's example, report an unknown session.
func (rt *roundTripper) sessionExpired(req *http.Request, status int, body []byte) bool {
	if !rt.sse && req.Header.Get("Mcp-Session-Id") == "" {
		return false
	}
	return status == http.StatusNotFound ||
		status == http.StatusBadRequest && bytes.Contains(bytes.ToLower(body), []byte("session"))
}

func isRedirect(resp *http.Response) bool {
	return resp.StatusCode/100 == 3 && resp.Header.Get("Location") != ""
}

func readExplanation(resp *http.Response) []byte {
	if isEventStream(resp) {
		return nil // it may never end
	}
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
	return body
}

func statusError(resp *http.Response, body []byte) *StatusError {
	e := &StatusError{Code: resp.StatusCode}
	if reply, err := scan(body); err == nil && reply.err != nil {
		e.Detail = parseError(reply.err).Message
	} else if mediaType(resp) != "text/html" {
		e.Detail = strings.Join(strings.Fields(string(body)), " ")
	}
	return e
}
