package bert

import (
	"math"
	"slices"

	"github.com/tphakala/simd/f32"
)

// blockBytes of weights stay in the first-level cache while every token meets them.
const blockBytes = 24 << 10

// A matrix has one row for each token, or for each output of a linear map.
type matrix = [][]float32

func rows(values []float32, width int) matrix {
	return slices.Collect(slices.Chunk(values, width))
}

type layer struct {
	query, key, value, merge  linear
	expand, contract          linear
	attentionNorm, outputNorm layerNorm
}

// A workspace holds the intermediate values of one text.
type workspace struct {
	state, query, key, value, mixed, wide matrix
	// columns is one head's values with a row for each dimension.
	columns        matrix
	scratch, block []float32
}

func (m *Model) newWorkspace() *workspace {
	sheet := func(width int) matrix { return rows(make([]float32, maxTokens*width), width) }
	return &workspace{
		state: sheet(m.Width), query: sheet(m.Width), key: sheet(m.Width), value: sheet(m.Width),
		mixed: sheet(m.Width), wide: sheet(m.Intermediate),
		columns: rows(make([]float32, m.Width/m.Heads*maxTokens), maxTokens),
		block:   make([]float32, max(64<<10, 4*max(m.Width, m.Intermediate))),
		scratch: make([]float32, max(m.Intermediate, maxTokens)),
	}
}

func (m *Model) encode(ids []int32) []float32 {
	w, _ := m.workspaces.Get().(*workspace)
	if w == nil {
		w = m.newWorkspace()
	}
	defer m.workspaces.Put(w)

	state := w.state[:len(ids)]
	for i, id := range ids {
		f32.Add(state[i], m.words[int(id)*m.Width:], m.positions[i*m.Width:])
		m.inputNorm.addAndNormalize(state[i], m.segments)
	}
	for i := range m.layers {
		m.layers[i].apply(state, m.Heads, w)
	}
	mean := make([]float32, m.Width)
	for _, token := range state {
		f32.Add(mean, mean, token)
	}
	f32.Normalize(mean, mean)
	return mean
}

func (l *layer) apply(state matrix, heads int, w *workspace) {
	n := len(state)
	l.query.apply(w.query, state, w.block)
	l.key.apply(w.key, state, w.block)
	l.value.apply(w.value, state, w.block)
	for head := range heads {
		w.attend(n, head)
	}
	update := w.query // free again
	l.merge.apply(update, w.mixed[:n], w.block)
	for i, token := range state {
		l.attentionNorm.addAndNormalize(token, update[i])
	}
	l.expand.apply(w.wide, state, w.block)
	for _, token := range w.wide[:n] {
		gelu(token, w.scratch)
	}
	l.contract.apply(update, w.wide[:n], w.block)
	for i, token := range state {
		l.outputNorm.addAndNormalize(token, update[i])
	}
}

// attend fills one head's columns of w.mixed, for the first n tokens.
func (w *workspace) attend(n, head int) {
	size := len(w.columns)
	from, to := head*size, (head+1)*size
	var buffer [maxTokens][]float32
	keys, weights := buffer[:n], w.scratch[:n]
	for i := range n {
		keys[i] = w.key[i][from:to]
		for d, value := range w.value[i][from:to] {
			w.columns[d][i] = value
		}
	}
	scale := float32(1 / math.Sqrt(float64(size)))
	for i := range n {
		f32.DotProductBatch(weights, keys, w.query[i][from:to])
		f32.Affine(weights, weights, scale, -scale*f32.Max(weights))
		f32.ExpInPlace(weights)
		f32.Scale(weights, weights, 1/f32.Sum(weights))
		f32.DotProductBatch(w.mixed[i][from:to], w.columns, weights)
	}
}

type linear struct {
	weights, bias []float32
}

// apply is where nearly all the time goes.
func (l linear) apply(outputs, inputs matrix, block []float32) {
	width := len(inputs[0])
	weights := rows(block[:max(4, blockBytes/floatBytes/width)*width], width)
	for from := 0; from < len(l.bias); from += len(weights) {
		// A file's tensors straddle cache lines, and a copy does not.
		copied := copy(block[:len(weights)*width], l.weights[from*width:])
		for i, input := range inputs {
			f32.DotProductBatch(outputs[i][from:from+copied/width], weights, input)
		}
	}
	for _, output := range outputs[:len(inputs)] {
		f32.Add(output, output, l.bias)
	}
}

type layerNorm struct {
	scale, bias []float32
	epsilon     float32
}

func (l layerNorm) addAndNormalize(x, update []float32) {
	f32.Add(x, x, update)
	f32.AddScalar(x, x, -f32.Mean(x))
	variance := f32.SumOfSquares(x) / float32(len(x))
	f32.Scale(x, x, float32(1/math.Sqrt(float64(variance+l.epsilon))))
	f32.FMA(x, x, l.scale, l.bias)
}

// gelu uses Hendrycks and Gimpel's approximation, x·σ(√(8/π)(x + 0.044715x³)).
func gelu(x, scratch []float32) {
	const slope = 2 * math.Sqrt2 / math.SqrtPi
	gate := scratch[:len(x)]
	f32.Mul(gate, x, x)
	f32.Affine(gate, gate, slope*0.044715, slope)
	f32.Mul(gate, gate, x)
	f32.SigmoidInPlace(gate)
	f32.Mul(x, x, gate)
}
