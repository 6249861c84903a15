// Package e2e tests rekap as users run it: as processes, through its commands and its API.
package e2e
