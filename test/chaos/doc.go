// Package chaos holds the fault run: the services under load on servers of their own,
// a seeded schedule of faults, and a comparison with a model. docs/internals/testing.md has the method.
package chaos
