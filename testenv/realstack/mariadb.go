package realstack

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/go-sql-driver/mysql"

	"github.com/lakesink/lakesink/testenv/internal/tools"
)

// MariaDB is a new MariaDB server with an empty database, shop, and with its binlog on. It asks for no password.
type MariaDB struct {
	URL string
	DB  *sql.DB // takes several statements at once; its sessions are in UTC

	address, dir string
	process      *tools.Process
}

// StartMariaDB starts a server from the MariaDB that is installed.
func StartMariaDB(ctx context.Context) (_ *MariaDB, err error) {
	server, err := tools.Find("mariadbd", "the MariaDB server (on Debian, the package mariadb-server)")
	if _, absent := os.Stat("/usr/sbin/mariadbd"); err != nil && absent == nil { // off the PATH of all but root
		server, err = "/usr/sbin/mariadbd", nil
	}
	if err != nil {
		return nil, err
	}
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	m := &MariaDB{URL: "mysql://root@" + address + "/shop", address: address}
	if m.dir, err = os.MkdirTemp("", "mariadb"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			m.Close()
			err = fmt.Errorf("start MariaDB: %w", err)
		}
	}()
	// With no grant tables to read, a folder for each database is all that the server needs.
	if err := os.MkdirAll(filepath.Join(m.dir, "data", "shop"), 0o700); err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(address)
	cmd := exec.Command(server, "--no-defaults", "--skip-grant-tables", "--datadir="+filepath.Join(m.dir, "data"), "--tmpdir="+m.dir,
		"--socket="+filepath.Join(m.dir, "socket"), "--bind-address="+host, "--port="+port, "--character-set-server=utf8mb4",
		"--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0",
		"--server-id=1", "--log-bin=binlog", "--binlog-format=ROW", "--binlog-row-image=FULL")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--user=root")
	}
	if m.process, err = tools.Start(cmd, filepath.Join(m.dir, "mariadb.log")); err != nil {
		return nil, err
	}
	config := mysql.NewConfig()
	config.Net, config.Addr, config.User, config.DBName = "tcp", address, "root", "shop"
	config.MultiStatements, config.Params = true, map[string]string{"time_zone": "'+00:00'"}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	m.DB = sql.OpenDB(connector)
	if err := m.process.Await(ctx, m.DB.PingContext); err != nil {
		return nil, err
	}
	// The server sends its binlog by GTID only if it has this one system table.
	return m, m.Exec(ctx, `CREATE DATABASE mysql; CREATE TABLE mysql.gtid_slave_pos (domain_id INT UNSIGNED NOT NULL,
		sub_id BIGINT UNSIGNED NOT NULL, server_id INT UNSIGNED NOT NULL, seq_no BIGINT UNSIGNED NOT NULL, PRIMARY KEY (domain_id, sub_id))`)
}

// Exec runs one or more statements.
func (m *MariaDB) Exec(ctx context.Context, sql string) error {
	_, err := m.DB.ExecContext(ctx, sql)
	return err
}

// Close stops the server and removes its data.
func (m *MariaDB) Close() {
	if m.DB != nil {
		_ = m.DB.Close()
	}
	if m.process != nil {
		m.process.Stop(syscall.SIGKILL)
	}
	_ = os.RemoveAll(m.dir)
}
