// Package bert runs BERT sentence encoders, such as all-MiniLM-L6-v2, from the
// files that their authors publish.
//
// The weights stay in the mapped file. Loading is therefore instant, and all
// processes on a machine share one copy.
package bert

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"
)

// The files of a model's folder.
const (
	ConfigFile     = "config.json"
	VocabularyFile = "vocab.txt"
	WeightsFile    = "model.safetensors"
)

// maxTokens is how much of a text is read. A tool says what it does early on,
// and time grows with length.
const maxTokens = 128

type config struct {
	Type         string  `json:"model_type"`
	Activation   string  `json:"hidden_act"`
	Width        int     `json:"hidden_size"`
	Intermediate int     `json:"intermediate_size"`
	Heads        int     `json:"num_attention_heads"`
	Layers       int     `json:"num_hidden_layers"`
	Positions    int     `json:"max_position_embeddings"`
	Vocabulary   int     `json:"vocab_size"`
	Segments     int     `json:"type_vocab_size"`
	Epsilon      float32 `json:"layer_norm_eps"`
}

// A Model is safe for concurrent use.
type Model struct {
	config
	file                       *tensorFile
	vocabulary                 vocabulary
	words, positions, segments []float32
	inputNorm                  layerNorm
	layers                     []layer
	workspaces                 sync.Pool
}

// Load opens the model in a folder.
func Load(folder string) (*Model, error) {
	m := &Model{}
	var err error
	if m.config, err = readConfig(filepath.Join(folder, ConfigFile)); err != nil {
		return nil, err
	}
	if m.vocabulary, err = readVocabulary(filepath.Join(folder, VocabularyFile), m.Vocabulary); err != nil {
		return nil, err
	}
	if m.file, err = openTensors(filepath.Join(folder, WeightsFile)); err != nil {
		return nil, err
	}
	if m.bind(); m.file.err != nil {
		return nil, errors.Join(m.file.err, m.Close())
	}
	return m, nil
}

// Close releases the weights. No call of Embed may be running or follow.
func (m *Model) Close() error { return m.file.data.Unmap() }

// Embed returns the unit vector for a text: the mean of its tokens' vectors.
func (m *Model) Embed(text string) (vector []float32, err error) {
	// Reading a mapped file that someone has cut short must not end the process.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch problem := recover().(type) {
		case nil:
		case interface {
			runtime.Error
			Addr() uintptr
		}:
			err = fmt.Errorf("%s changed while it was in use", WeightsFile)
		default:
			panic(problem)
		}
	}()
	return m.encode(m.vocabulary.tokenize(text, min(maxTokens, m.Positions))), nil
}

func readConfig(path string) (config, error) {
	var c config
	data, err := os.ReadFile(path)
	if err != nil {
		return c, err
	}
	if err := json.Unmarshal(data, &c); err != nil {
		return c, fmt.Errorf("%s: %w", path, err)
	}
	if c.Type != "bert" || c.Activation != "gelu" {
		return c, fmt.Errorf("%s describes a %q model with %q activation, and only \"bert\" with \"gelu\" runs in Omni", path, c.Type, c.Activation)
	}
	if min(c.Width, c.Intermediate, c.Heads, c.Layers, c.Positions-2, c.Vocabulary, c.Segments) < 1 || c.Width%c.Heads != 0 {
		return c, fmt.Errorf("%s gives sizes that no BERT model has", path)
	}
	return c, nil
}

// bind points the model at its tensors. A fault is left in m.file.err.
func (m *Model) bind() {
	m.words = m.file.tensor("embeddings.word_embeddings.weight", m.Vocabulary, m.Width)
	m.positions = m.file.tensor("embeddings.position_embeddings.weight", m.Positions, m.Width)
	m.segments = m.file.tensor("embeddings.token_type_embeddings.weight", m.Segments, m.Width)
	m.inputNorm = m.bindNorm("embeddings.LayerNorm")
	for i := 0; i < m.Layers && m.file.err == nil; i++ {
		prefix := fmt.Sprintf("encoder.layer.%d.", i)
		m.layers = append(m.layers, layer{
			query:         m.bindLinear(prefix+"attention.self.query", m.Width, m.Width),
			key:           m.bindLinear(prefix+"attention.self.key", m.Width, m.Width),
			value:         m.bindLinear(prefix+"attention.self.value", m.Width, m.Width),
			merge:         m.bindLinear(prefix+"attention.output.dense", m.Width, m.Width),
			attentionNorm: m.bindNorm(prefix + "attention.output.LayerNorm"),
			expand:        m.bindLinear(prefix+"intermediate.dense", m.Intermediate, m.Width),
			contract:      m.bindLinear(prefix+"output.dense", m.Width, m.Intermediate),
			outputNorm:    m.bindNorm(prefix + "output.LayerNorm"),
		})
	}
}

func (m *Model) bindLinear(name string, outputs, inputs int) linear {
	return linear{m.file.tensor(name+".weight", outputs, inputs), m.file.tensor(name+".bias", outputs)}
}

func (m *Model) bindNorm(name string) layerNorm {
	return layerNorm{m.file.tensor(name+".weight", m.Width), m.file.tensor(name+".bias", m.Width), m.Epsilon}
}
