package jdbc

import "github.com/rekap/rekap/internal/connect"

const (
	zoneCure = "times are written in UTC, so new rows would differ from the earlier ones; " +
		"change the table's timestamp columns to timestamptz, and then set this to UTC"
	timeCure = "convert the field with the transform TimestampConverter"
)

// limited are supported with these values only.
var limited = []struct {
	key    string
	values []string
	cure   string
}{
	{"db.timezone", []string{"UTC", "GMT", "Etc/UTC"}, zoneCure},
	{"use.time.zone", []string{"UTC", "GMT", "Etc/UTC"}, zoneCure},
	{"database.time_zone", []string{"UTC", "GMT", "Etc/UTC"}, zoneCure},
	{"table.types", []string{"TABLE", "PARTITIONED TABLE", "TABLE,PARTITIONED TABLE", "PARTITIONED TABLE,TABLE"}, "name the view's table in table.name.format"},
	{"dialect.name", []string{"PostgreSqlDatabaseDialect", "SqliteDatabaseDialect"}, "keep a connector for another database on Kafka Connect"},
	{"truncate.enabled", []string{"false"}, "such an event is set aside, so that you can empty the table by hand"},
	{"consumer.override.auto.offset.reset", []string{"earliest"}, "create the connector STOPPED, and PATCH its offsets to where it should start"},
	{"consumer.override.isolation.level", []string{"read_committed"}, "records of aborted transactions never become rows"},
}

var unread = connect.Unread{
	Tuning: []string{
		"batch.size", "max.retries", "retry.backoff.ms", "connection.attempts", "connection.backoff.ms", "errors.deadletterqueue.*",
		"date.timezone", "trim.sensitive.log", "mssql.use.merge.holdlock",
		"consumer.override.max.*", "consumer.override.fetch.*", "consumer.override.session.timeout.ms", "consumer.override.heartbeat.interval.ms",
		"consumer.override.request.timeout.ms", "consumer.override.metadata.max.age.ms", "consumer.override.partition.assignment.strategy",
		"connection.pool.*", "connection.provider", "connection.restart.on.errors", "flush.*", "use.reduction.buffer", "dialect.*",
		"hibernate.c3p0.*", "hibernate.agroal.*", "hibernate.show_sql", "hibernate.dialect", "hibernate.jdbc.batch_size",
	},
	Cures: [][2]string{
		{"consumer.override.group.id", "the group is connect-NAME; create the connector STOPPED, and PATCH its offsets to those of that group"},
		{"timestamp.fields.list", timeCure},
		{"timestamp.precision.mode", timeCure},
		{"collection.naming.strategy", "make the same table names with RegexRouter and table.name.format"},
		{"table.naming.strategy", "make the same table names with RegexRouter and table.name.format"},
		{"column.naming.strategy", "make the same column names with the renames of ReplaceField$Value"},
		{"primary.key.*", "that is a setting of " + debeziumClass + "; name that class, or write pk.mode and pk.fields"},
		{"schema.evolution", "that is a setting of " + debeziumClass + "; name that class, or write auto.create and auto.evolve"},
		{"collection.name.format", "that is a setting of " + debeziumClass + "; name that class, or write table.name.format"},
		{"pk.*", "that is a setting of Confluent's class; with Debezium's, write primary.key.mode and primary.key.fields"},
		{"auto.*", "with Debezium's class, write schema.evolution=basic; with Confluent's, auto.create and auto.evolve"},
	},
}
