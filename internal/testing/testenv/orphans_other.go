//go:build !linux

package testenv

import "syscall"

// dieWithParent asks for nothing, as only Linux has that.
func dieWithParent() *syscall.SysProcAttr { return nil }
