package cli

import "errors"

type webCommand struct{}

func (cmd *webCommand) Run() error { return errors.ErrUnsupported }

// hostPage adds the page and the gateway of `rekap up` to p.companions.
func (p *process) hostPage() error { return nil }
