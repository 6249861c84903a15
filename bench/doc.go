// Package bench holds the benchmarks. Each reports a ratio within one run; docs/internals/performance.md has the method.
package bench
