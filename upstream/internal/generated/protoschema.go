package generated

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// A protoConverter describes messages as protobuf's JSON mapping has them.
type protoConverter struct {
	nodes int
	open  []protoreflect.FullName
}

func (c *protoConverter) fields(message protoreflect.MessageDescriptor, depth int) object {
	if depth > maxDepth || c.nodes > maxNodes || slices.Contains(c.open, message.FullName()) {
		return object{"type": "object"}
	}
	c.open = append(c.open, message.FullName())
	defer func() { c.open = c.open[:len(c.open)-1] }()
	properties, required := object{}, []string{}
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		var schema object
		switch {
		case field.IsMap():
			schema = object{"type": "object", "additionalProperties": c.value(field.MapValue(), depth)}
		case field.IsList():
			schema = object{"type": "array", "items": c.value(field, depth)}
		default:
			schema = c.value(field, depth)
		}
		if properties[string(field.Name())] = described(schema, comment(field)); field.Cardinality() == protoreflect.Required {
			required = append(required, string(field.Name()))
		}
	}
	// A field's other, JSON name would be a way round a pin.
	return object{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}

func (c *protoConverter) value(field protoreflect.FieldDescriptor, depth int) object {
	c.nodes++
	switch kind := field.Kind(); kind {
	case protoreflect.BoolKind:
		return object{"type": "boolean"}
	case protoreflect.StringKind:
		return object{"type": "string"}
	case protoreflect.BytesKind:
		return object{"type": "string", "contentEncoding": "base64"}
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		return object{"type": "number"}
	case protoreflect.EnumKind:
		var names []string
		for i := range field.Enum().Values().Len() {
			names = append(names, string(field.Enum().Values().Get(i).Name()))
		}
		return object{"type": "string", "enum": names}
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return c.message(field.Message(), depth+1)
	default:
		if strings.HasSuffix(kind.String(), "64") { // answers give these as strings
			return object{"type": []string{"integer", "string"}}
		}
		return object{"type": "integer"}
	}
}

func (c *protoConverter) message(message protoreflect.MessageDescriptor, depth int) object {
	switch name, wellKnown := strings.CutPrefix(string(message.FullName()), "google.protobuf."); {
	case !wellKnown:
		return c.fields(message, depth)
	case name == "Timestamp":
		return object{"type": "string", "format": "date-time"}
	case name == "Duration", name == "FieldMask":
		return object{"type": "string"}
	case strings.HasSuffix(name, "Value") && message.Fields().ByName("value") != nil:
		return c.value(message.Fields().ByName("value"), depth)
	}
	return object{}
}
