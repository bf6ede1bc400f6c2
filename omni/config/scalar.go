package config

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"omnimcp/omni/config/internal/tree"
)

// decodeScalar goes by a value's text alone, so 8080 serves as text and "8080"
// or ${PORT} as a number.
func (d *decoder) decodeScalar(n *tree.Node, v reflect.Value, p place) {
	if n.Kind == tree.List || n.Kind == tree.Map {
		d.fail(n, p, "expected one value, but found %s: if it is text, put quotes around it", n.Kind)
		return
	}
	text, ok := d.text(n, p)
	if !ok {
		return
	}
	if p.isPath {
		text = d.file.resolve(text)
	}
	err := setScalar(v, text, p.field)
	if err != nil && text != n.Text && readsText(v.Type()) {
		// The type's own message would quote what the variable holds.
		err = errors.New("the variable does not hold a value of the right form")
	}
	if err != nil {
		d.fail(n, p, "%v", err)
	}
}

func setScalar(v reflect.Value, text string, f field) error {
	if parser, ok := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr()); ok {
		return parser.UnmarshalText([]byte(text))
	}
	if v.Kind() == reflect.String {
		if len(f.enum) > 0 && !slices.Contains(f.enum, text) {
			return fmt.Errorf("expected one of %s", strings.Join(f.enum, ", "))
		}
		v.SetString(text)
		return nil
	}
	text = strings.TrimSpace(text)
	switch {
	case v.Kind() == reflect.Bool:
		value, ok := (&tree.Node{Text: text}).Bool()
		v.SetBool(value)
		return unless(ok, "expected true or false")
	case v.Type() == durationType:
		value, ok := parseDuration(text)
		v.SetInt(int64(value))
		return unless(ok, "expected a duration with its unit, such as 500ms, 30s, 5m, 2h or 7d")
	case v.CanFloat():
		value, err := strconv.ParseFloat(text, 64)
		v.SetFloat(value)
		return unless(err == nil && !math.IsNaN(value) && !math.IsInf(value, 0), "expected a number, such as 0.9")
	case isByteCount(f.key):
		return unless(setCount(v, text, byteUnits), "expected a size, such as 65536, 64KiB, 5MB or 1GiB")
	default:
		return unless(setCount(v, text, map[string]int64{"": 1}), "expected a whole number, 0 or more")
	}
}

func unless(ok bool, message string) error {
	if ok {
		return nil
	}
	return errors.New(message)
}

func parseDuration(text string) (time.Duration, bool) {
	scale := time.Duration(1)
	if days, ok := strings.CutSuffix(text, "d"); ok && tree.IsJSONNumber(days) {
		text, scale = days+"h", 24
	}
	value, err := time.ParseDuration(text)
	return value * scale, err == nil && value >= 0 && value <= math.MaxInt64/scale
}

var byteUnits = map[string]int64{
	"": 1, "b": 1,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
}

// setCount stores a whole number, followed by one of units, in an integer.
func setCount(v reflect.Value, text string, units map[string]int64) bool {
	unit := strings.TrimLeft(text, "0123456789_")
	count, err := strconv.ParseInt(strings.ReplaceAll(strings.TrimSuffix(text, unit), "_", ""), 10, 64)
	scale, known := units[strings.ToLower(strings.TrimSpace(unit))]
	if err != nil || !known || count > math.MaxInt64/scale {
		return false
	}
	switch count *= scale; {
	case v.CanInt() && !v.OverflowInt(count):
		v.SetInt(count)
	case v.CanUint() && !v.OverflowUint(uint64(count)):
		v.SetUint(uint64(count))
	default:
		return false
	}
	return true
}
