package main

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
)

// A record is one suite's report, for programs.
type record struct {
	Command string `json:"command"`
	Machine string `json:"machine"`
	// Versions has "absent" for a contender that is not installed.
	Versions map[string]string `json:"versions,omitempty"`
	Figures  []recordedFigure  `json:"figures"`
	Targets  []recordedTarget  `json:"targets,omitempty"`
}

type recordedFigure struct {
	Metric        string `json:"metric"`
	Unit          string `json:"unit"`
	LowerIsBetter bool   `json:"lowerIsBetter"`
	Contender     string `json:"contender"`
	recordedCell
}

type recordedTarget struct {
	Target string  `json:"target"`
	AtMost bool    `json:"atMost"`
	Limit  float64 `json:"limit"`
	Met    bool    `json:"met"`
	recordedCell
}

// A recordedCell has no median if no round gave a figure.
type recordedCell struct {
	Median *float64  `json:"median"`
	Rounds []float64 `json:"rounds"`
	Errors int       `json:"errors"`
}

func (c cell) recorded() recordedCell {
	rounds := slices.DeleteFunc(slices.Clone(c.samples), func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) })
	if len(rounds) == 0 {
		return recordedCell{Errors: c.errs.count}
	}
	return recordedCell{new(median(rounds)), rounds, c.errs.count}
}

func (r *record) addFigures(res *results) {
	for _, m := range res.metrics {
		for _, contender := range res.contenders {
			if c := res.cell(m, contender); c.measured() {
				r.Figures = append(r.Figures, recordedFigure{m.label, m.unit, m.lowerIsBetter, contender, c.recorded()})
			}
		}
	}
}

func (r *record) addTarget(t target) {
	r.Targets = append(r.Targets, recordedTarget{t.what, t.atMost, t.limit, t.verdict() == met, t.got.recorded()})
}

func (r *record) writeJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// save writes a file in the directory of results.
func (b *bench) save(name string, write func(io.Writer) error) error {
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	if err := os.MkdirAll(b.dir, 0o750); err != nil {
		return err
	}
	path := filepath.Join(b.dir, name)
	progress("writing %s", path)
	return os.WriteFile(path, content.Bytes(), 0o600)
}
