package cli

type operatingCommands struct {
	Check       checkCommand       `cmd:"" help:"Check the pipeline's contract, once or on a schedule."`
	Replay      replayCommand      `cmd:"" help:"Recompute summaries or a join from the log, and list or mend the differences."`
	SetAside    setAsideCommand    `cmd:"" help:"List the records that a job could not use, send them again, or clear them."`
	Retract     retractCommand     `cmd:"" help:"Remove some windows of a device, or forget the device."`
	Retractions retractionsCommand `cmd:"" help:"List what was retracted, and when."`
	Backup      backupCommand      `cmd:"" help:"Write the jobs' state and the history to a file."`
	Restore     restoreCommand     `cmd:"" help:"Fill empty stores from such a file, with any number of partitions."`
	Probe       probeCommand       `cmd:"" help:"Exit with 0 if a service is healthy; for a container's health check."`
}
