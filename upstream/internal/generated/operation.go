package generated

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"omnimcp/upstream/internal/wire"
)

const (
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data"
)

// An operation turns arguments into one HTTP request.
type operation struct {
	service      HTTP
	method, path string
	parameters   []parameter
	// body names the argument that is sent as mediaType.
	body, mediaType string
}

type parameter struct {
	argument, name, in, style string
	explode, asJSON           bool
}

func (op *operation) call(ctx context.Context, raw json.RawMessage) (*Answer, error) {
	if op.service.URL == "" {
		return nil, Unsent{errors.New("the server needs a url, since its document gives none that can be used")}
	}
	var sent atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { sent.Store(true) }})
	req, err := op.request(ctx, raw)
	if err != nil {
		return text("The request was not sent: "+err.Error(), true), nil
	}
	resp, err := op.service.Client.Do(req)
	if err != nil {
		if err = errors.Unwrap(err); !sent.Load() { // without the url, which may hold a key
			err = Unsent{err}
		}
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, int64(op.service.MaxAnswerBytes)+1))
	if len(body) > op.service.MaxAnswerBytes {
		err = fmt.Errorf("%w: it is over the limit of %d bytes", wire.ErrTooLarge, op.service.MaxAnswerBytes)
	}
	if err != nil {
		return nil, err
	}
	return op.answer(resp, body), nil
}

func (op *operation) request(ctx context.Context, raw json.RawMessage) (*http.Request, error) {
	var args map[string]json.RawMessage
	if err := json.Unmarshal(raw, &args); err != nil {
		return nil, err
	}
	base, ownQuery, _ := strings.Cut(op.service.URL, "?")
	template, _, _ := strings.Cut(op.path, "#")
	query, header, segments := url.Values{}, http.Header{"Accept": {"application/json, */*;q=0.5"}}, []string{}
	for _, p := range op.parameters {
		value := args[p.argument]
		switch joined := strings.Join(p.words(value), ","); {
		case p.in == "path" && strings.Trim(joined, ".") == "", p.in == "path" && slices.Contains(strings.Split(joined, "/"), ".."):
			return nil, fmt.Errorf("%s must not be empty or hold dots alone, which would lead to another path", p.argument)
		case p.in == "path":
			segments = append(segments, "{"+p.name+"}", url.PathEscape(joined))
		case value == nil || string(value) == "null":
		case p.in == "query":
			p.addTo(query, value)
		case !httpguts.ValidHeaderFieldValue(joined):
			return nil, fmt.Errorf("%s goes into a header, and must not hold line breaks or control characters", p.argument)
		default:
			header.Set(p.name, joined)
		}
	}
	body, mediaType, err := op.encodeBody(args[op.body])
	if err != nil {
		return nil, err
	}
	address := strings.TrimSuffix(base, "/") + "/" + strings.TrimPrefix(strings.NewReplacer(segments...).Replace(template), "/")
	req, err := http.NewRequestWithContext(ctx, op.method, address, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the server's url is not valid")
	}
	if req.Header = header; mediaType != "" {
		header.Set("Content-Type", mediaType)
	}
	req.URL.RawQuery = strings.Trim(strings.Trim(ownQuery+"&"+req.URL.RawQuery, "&")+"&"+query.Encode(), "&")
	return req, nil
}

// word is a string's text, or any other value's JSON, with every digit.
func word(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

func (p parameter) words(value json.RawMessage) (words []string) {
	var items []json.RawMessage
	if p.asJSON {
		return []string{string(value)}
	} else if json.Unmarshal(value, &items) != nil {
		return []string{word(value)}
	}
	for _, item := range items {
		words = append(words, word(item))
	}
	return words
}

func (p parameter) addTo(query url.Values, value json.RawMessage) {
	var members map[string]json.RawMessage
	switch isObject := !p.asJSON && json.Unmarshal(value, &members) == nil; {
	case isObject && p.style == "deepObject":
		for name, member := range members {
			parameter{name: p.name + "[" + name + "]", style: p.style, explode: true}.addTo(query, member)
		}
	case isObject && p.explode:
		for name, member := range members {
			if !query.Has(name) { // a member must not repeat a parameter, which may be pinned
				query.Set(name, word(member))
			}
		}
	case p.explode:
		query[p.name] = p.words(value)
	default:
		query.Set(p.name, strings.Join(p.words(value), cmp.Or(map[string]string{"spaceDelimited": " ", "pipeDelimited": "|"}[p.style], ",")))
	}
}

func (op *operation) encodeBody(value json.RawMessage) (body []byte, mediaType string, err error) {
	switch {
	case op.body == "" || value == nil:
		return nil, "", nil
	case strings.Contains(op.mediaType, "json"):
		return value, op.mediaType, nil
	case strings.Contains(op.mediaType, "*"):
		return value, "application/json", nil
	case !strings.HasPrefix(op.mediaType, formType) && !strings.HasPrefix(op.mediaType, multipartType):
		return []byte(word(value)), op.mediaType, nil
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(value, &members) != nil {
		return nil, "", fmt.Errorf("%s must be an object", op.body)
	}
	form := url.Values{}
	for name, member := range members {
		parameter{name: name, style: "deepObject", explode: true}.addTo(form, member)
	}
	if strings.HasPrefix(op.mediaType, formType) {
		return []byte(form.Encode()), formType, nil
	}
	var out bytes.Buffer
	parts := multipart.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(form)) {
		for _, text := range form[name] {
			err = errors.Join(err, parts.WriteField(name, text))
		}
	}
	err = errors.Join(err, parts.Close())
	return out.Bytes(), parts.FormDataContentType(), err
}

func (op *operation) answer(resp *http.Response, body []byte) *Answer {
	mediaType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	kind, _, _ := strings.Cut(mediaType, "/")
	switch {
	case resp.StatusCode >= 300 || len(body) == 0:
		return text(strings.TrimSpace("HTTP "+resp.Status+"\n"+string(body)), resp.StatusCode >= 300)
	case kind == "image" || kind == "audio":
		return &Answer{Block: encode(object{"type": kind, "mimeType": mediaType, "data": body})}
	case utf8.Valid(body) || kind == "text" || strings.Contains(mediaType, "json"):
		return text(string(body), false)
	}
	return &Answer{Block: encode(object{"type": "resource", "resource": object{"uri": "response:body", "mimeType": mediaType, "blob": body}})}
}
