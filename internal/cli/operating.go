package cli

type operatingCommands struct{}
