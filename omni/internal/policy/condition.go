package policy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/ext"
)

// maxCost bounds the work of one condition, whose input a caller chooses.
const maxCost = 1_000_000

type condition struct {
	source, text string
	program      cel.Program
}

var celEnv = sync.OnceValues(func() (*cel.Env, error) {
	object := cel.MapType(cel.StringType, cel.DynType)
	return cel.NewEnv(
		cel.Variable("caller", object), cel.Variable("tool", object), cel.Variable("args", object),
		cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(), ext.Strings(),
	)
})

func compileConditions(texts []string) ([]condition, error) {
	var conditions []condition
	for _, text := range texts {
		program, err := compileCondition(text)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", text, err)
		}
		conditions = append(conditions, condition{text: text, program: program})
	}
	return conditions, nil
}

func compileCondition(text string) (cel.Program, error) {
	env, err := celEnv()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(text)
	if issues.Err() != nil {
		return nil, fmt.Errorf("%s; a condition is CEL over caller, tool and args", issues.Errors()[0].Message)
	}
	if t := ast.OutputType(); !t.IsExactType(cel.BoolType) && !t.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("it gives a %s; a condition must give true or false", t)
	}
	return env.Program(ast, cel.CostLimit(maxCost))
}

// Tool is what a condition can read of the tool being called.
type Tool struct {
	Server, Name, Effect string
	// Parameters returns the names that the tool's schema declares.
	Parameters func() []string
}

// Check returns an error unless every condition is true. Evaluation errors are
// not repeated, because they may quote an argument.
func (t *Terms) Check(caller Caller, tool Tool, args map[string]any) error {
	if len(t.conditions) == 0 {
		return nil
	}
	if err := checkSpelling(args, tool.Parameters()); err != nil {
		return err
	}
	input := map[string]any{
		"caller": forCEL(caller.values()),
		"tool":   map[string]any{"server": tool.Server, "name": tool.Name, "effect": cmp.Or(tool.Effect, Destructive)},
		"args":   forCEL(args),
	}
	for _, c := range t.conditions {
		value, _, err := c.program.Eval(input)
		if err != nil {
			return fmt.Errorf("the condition `%s` in %s cannot be evaluated: something that it reads is missing or has another type", c.text, c.source)
		}
		if value.Value() != true {
			return fmt.Errorf("the condition `%s` in %s is not met", c.text, c.source)
		}
	}
	return nil
}

// checkSpelling refuses keys that a condition would overlook and a lenient
// server would not, such as "Amount" beside or in place of "amount".
func checkSpelling(value any, declared []string) error {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			if err := checkSpelling(item, nil); err != nil {
				return err
			}
		}
	case map[string]any:
		spellings := map[string]string{}
		for _, name := range declared {
			spellings[fold(name)] = name
		}
		for name, member := range value {
			if other, seen := spellings[fold(name)]; seen && !slices.Contains(declared, name) {
				return fmt.Errorf("the key %q could be taken for %q, and this tool has conditions on its arguments", name, other)
			}
			spellings[fold(name)] = name
			if err := checkSpelling(member, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// forCEL turns numbers into CEL's, keeping integers exact.
func forCEL(value any) any {
	switch value := value.(type) {
	case json.Number:
		if n, err := value.Int64(); err == nil {
			return n
		}
		if n, err := strconv.ParseUint(value.String(), 10, 64); err == nil {
			return n
		}
		f, _ := value.Float64() // Out of range is infinite, which compares rightly.
		return f
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = forCEL(item)
		}
		return items
	case map[string]any:
		members := make(map[string]any, len(value))
		for name, member := range value {
			members[name] = forCEL(member)
		}
		return members
	}
	return value
}
