//go:build !race

package projection

const raceOverhead = 1
