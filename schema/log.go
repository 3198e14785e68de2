package schema

// InPostgreSQL reports whether the position is in a PostgreSQL log. That database keeps a column's place for life.
func (p Position) InPostgreSQL() bool { return p.log == postgresLog }

// DefersKeys reports whether the position's database can let two rows share a key until their transaction ends.
func (p Position) DefersKeys() bool { return p.log == postgresLog || p.log == oracleLog }

// BeforeStream reports whether a PostgreSQL position is from before its connector had streamed any commit, as those
// of an initial snapshot are.
func (p Position) BeforeStream() bool { return p.log == postgresLog && p.has(1) && !p.has(0) }
