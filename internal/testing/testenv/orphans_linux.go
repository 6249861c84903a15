package testenv

import "syscall"

// dieWithParent keeps a test binary that is killed from leaving its processes behind.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
