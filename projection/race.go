//go:build race

package projection

// raceOverhead makes room for the race detector's shadow memory.
const raceOverhead = 5
