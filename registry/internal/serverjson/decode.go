package serverjson

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
)

// decode matches keys by their exact spelling, as other readers of the same
// document do, and words a wrong type for the document's author.
func decode(data []byte, v any) error {
	err := json.Unmarshal(data, v)
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok && wrong.GoType != nil && wrong.Err == nil {
		return fmt.Errorf("%s must be %s", cmp.Or(string(wrong.JSONPointer), "it"), jsonType(wrong.GoType))
	}
	return err
}

func jsonType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	default:
		return "an object"
	}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
