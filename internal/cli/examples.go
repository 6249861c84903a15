package cli

// The examples of the commands whose help needs nothing else. A test parses every command's.

func (*watchCommand) Help() string {
	return `Examples:

    rekap watch
    rekap watch --name sales-hourly --where shop=bandung
    rekap watch --device sensor-01 --device sensor-02 --format json`
}

func (*statusCommand) Help() string {
	return `Examples:

    rekap status
    rekap status --addr perekam:7070,perekap:7070,sink:7070 --format json`
}

func (*adviseCommand) Help() string {
	return `Example:

    rekap advise examples/join/orders.yaml --kafka kafka:9092`
}

func (*perekamCommand) Help() string {
	return `Examples:

    rekap perekam --kafka kafka:9092
    rekap perekam --kafka kafka:9092 --spool /var/lib/rekap/spool --valid-range -40..85`
}

func (*perekapCommand) Help() string {
	return `Examples:

    rekap perekap --kafka kafka:9092 --redis redis://redis
    rekap perekap --kafka kafka:9092 --redis redis://redis --summary examples/sales/hourly.yaml
    rekap perekap --kafka kafka:9092 --redis redis://redis --grace 15m --silent-after 30m`
}

func (*sinkCommand) Help() string {
	return `Examples:

    rekap sink --kafka kafka:9092 --db postgres://rekap@db/rangkuman_suhu
    rekap sink --kafka kafka:9092 --db postgres://rekap@db/shop --summary examples/sales/hourly.yaml
    rekap sink --kafka kafka:9092 --connector examples/connect/sink-jdbc-suhu.json`
}

func (*joinerCommand) Help() string {
	return `Example:

    rekap joiner --join examples/join/orders.yaml --kafka kafka:9092 --redis redis://redis`
}

func (*probeCommand) Help() string {
	return `Examples:

    rekap probe
    rekap probe --http 127.0.0.1:7085 --live`
}
