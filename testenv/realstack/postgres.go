package realstack

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5"

	"github.com/lakesink/lakesink/testenv/internal/tools"
)

// Postgres is a new PostgreSQL server with logical replication on. Its user
// and its database are both postgres, and it asks for no password.
type Postgres struct {
	Host, Port string
	URL        string

	dir     string
	process *tools.Process
}

// StartPostgres starts a server from the PostgreSQL that is installed.
func StartPostgres(ctx context.Context) (_ *Postgres, err error) {
	bin, err := postgresBin()
	if err != nil {
		return nil, err
	}
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	p := &Postgres{URL: "postgres://postgres@" + address + "/postgres?sslmode=disable"}
	p.Host, p.Port, _ = net.SplitHostPort(address)
	// Straight under the temporary folder, where another user can reach it.
	if p.dir, err = os.MkdirTemp("", "postgres"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.Close()
			err = fmt.Errorf("start PostgreSQL: %w", err)
		}
	}()
	owner, err := unprivileged(p.dir)
	if err != nil {
		return nil, err
	}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, name), append(args, "-D", filepath.Join(p.dir, "data"))...)
		cmd.Dir, cmd.SysProcAttr = p.dir, &syscall.SysProcAttr{Credential: owner}
		return cmd
	}
	if err := tools.Run(command("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")); err != nil {
		return nil, err
	}
	server := command("postgres", "-h", p.Host, "-p", p.Port, "-k", p.dir, "-c", "wal_level=logical", "-c", "fsync=off", "-c", "timezone=UTC")
	if p.process, err = tools.Start(server, filepath.Join(p.dir, "postgres.log")); err != nil {
		return nil, err
	}
	return p, p.process.Await(ctx, func(ctx context.Context) error { return p.Exec(ctx, "SELECT 1") })
}

// postgresBin also looks where Debian keeps the server, off the PATH.
func postgresBin() (string, error) {
	initdb, err := tools.Find("initdb", "the PostgreSQL server (on Debian, the package postgresql)")
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); err != nil && len(found) > 0 {
		initdb, err = found[len(found)-1], nil
	}
	return filepath.Dir(initdb), err
}

// unprivileged returns nil unless we are root, as which PostgreSQL will not
// run. Then it gives dir to the user nobody, and returns that user.
func unprivileged(dir string) (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, os.Chown(dir, uid, gid)
}

// Exec runs one or more statements on a connection of their own.
func (p *Postgres) Exec(ctx context.Context, sql string) error {
	conn, err := pgx.Connect(ctx, p.URL)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, sql)
	return errors.Join(err, conn.Close(ctx))
}

// Close stops the server and removes its data.
func (p *Postgres) Close() {
	if p.process != nil {
		p.process.Stop(syscall.SIGQUIT)
	}
	_ = os.RemoveAll(p.dir)
}

// Reladiff returns a way to prepare reladiff, another tool that compares tables. It is fetched on first use.
// A command's Env has only what it needs.
func Reladiff(ctx context.Context) (func(args ...string) *exec.Cmd, error) {
	path, err := tools.PythonPath(ctx, "reladiff", "reladiff==0.6.0", "psycopg2-binary==2.9.13")
	if err != nil {
		return nil, err
	}
	python, err := exec.LookPath("python3")
	return func(args ...string) *exec.Cmd {
		cmd := exec.Command(python, append([]string{"-m", "reladiff"}, args...)...)
		cmd.Env = []string{"PYTHONPATH=" + path}
		return cmd
	}, err
}
