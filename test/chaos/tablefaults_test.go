package chaos

import (
	"math/rand/v2"
	"time"
)

const historyTable = `"` + summariesTopic + `"`

// dropTable takes the view with it.
func dropTable(s *system, _ string, random *rand.Rand) {
	s.loseRows("DROP TABLE "+historyTable+" CASCADE", random)
}

func truncateTable(s *system, _ string, random *rand.Rand) {
	s.loseRows("TRUNCATE "+historyTable, random)
}

// loseRows empties the history under load, and every other time kills the sink soon after. The sink must say what
// happened and fill the table again. Only rows from before a deletion of the summary topic come from a backup.
func (s *system) loseRows(statement string, random *rand.Rand) {
	s.expectNewWarning("sink", "was dropped or truncated", func() {
		s.postgres.execute(statement)
		if random.IntN(2) == 0 {
			time.Sleep(between(random, 0, time.Second))
			kill(s, "sink", random)
		}
	})
	if s.hasBackup {
		s.postgres.execute("INSERT INTO " + historyTable + " SELECT * FROM backup ON CONFLICT DO NOTHING")
	}
}

func (s *system) backUpTable() {
	s.postgres.execute("DROP TABLE IF EXISTS backup; CREATE TABLE backup AS SELECT * FROM " + historyTable)
	s.hasBackup = true
}
