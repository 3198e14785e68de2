package test

import (
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestTheInstalledBinaryNeedsNothingBesideIt(t *testing.T) {
	t.Parallel()
	binary := filepath.Join(bin, "lakesink")
	if runtime.GOOS == "linux" { // macOS has no static programs
		file, err := elf.Open(binary)
		must(t, err)
		defer file.Close()
		if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Error("it is linked dynamically")
		}
	}

	env, dir := startTestenv(t), t.TempDir()
	write(t, filepath.Join(dir, "sink.yaml"), "name: all\ntopics.regex: .*\nbootstrap.servers: ${env:KAFKA_BOOTSTRAP_SERVERS}\ndatabricks.catalog: main\n")
	once := command(t, environ(env), binary, "run", "--once", "-c", "sink.yaml")
	once.Dir, once.Env = dir, environ(env) // no HOME and no PATH, as in the image
	if output, err := once.CombinedOutput(); err != nil || !strings.Contains(string(output), "flushed") {
		t.Errorf("it wrote nothing: %v\n%s", err, output)
	}
}

func TestAReleaseKnowsItsVersion(t *testing.T) {
	t.Parallel()
	flags := regexp.MustCompile(`-X main\.(\w+)=`)
	for _, file := range []string{"Dockerfile", ".goreleaser.yaml"} {
		if got := strings.Join(flags.FindAllString(read(t, repository+"/"+file), -1), " "); got != "-X main.version= -X main.commit=" {
			t.Errorf("%s sets %q", file, got)
		}
	}
	binary := filepath.Join(t.TempDir(), "lakesink")
	run(t, append(os.Environ(), "CGO_ENABLED=0"), "go", "build", "-C", repository, "-o", binary,
		"-ldflags", "-s -w -X main.version=1.2.3 -X main.commit=0123456789abcdef", "./cmd/lakesink")
	if got := run(t, nil, binary, "version"); !strings.HasPrefix(got, "lakesink 1.2.3 (commit 0123456789ab, go") {
		t.Errorf("version printed %q", got)
	}
}

func TestTheReleaseConfigIsValid(t *testing.T) {
	// It wants a repository with a remote, which a clone need not have.
	dir := t.TempDir()
	run(t, nil, "git", "init", "--quiet", dir)
	run(t, nil, "git", "-C", dir, "remote", "add", "origin", "https://github.com/lakesink/lakesink")
	write(t, filepath.Join(dir, ".goreleaser.yaml"), read(t, repository+"/.goreleaser.yaml"))
	check := command(t, nil, "goreleaser", "check")
	check.Dir = dir
	if output, err := check.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestBashCompletesCommandsAndFlags(t *testing.T) {
	// Outside a prompt, two helpers of the package bash-completion have to be stood in for.
	const script = `source <(lakesink completion bash)
		_get_comp_words_by_ref() { words=("${COMP_WORDS[@]}") cword=$COMP_CWORD cur=${words[cword]} prev=${words[cword-1]}; }
		compopt() { :; }
		COMP_WORDS=(lakesink "$@") COMP_CWORD=$#
		__start_lakesink
		echo "${COMPREPLY[@]}"`
	for typed, want := range map[string]string{"vers": "version", "run --on": "--once", "rewind shop orders --t": "--to"} {
		got := run(t, []string{"PATH=" + bin + ":" + os.Getenv("PATH")}, "bash", append([]string{"-c", script, "bash"}, strings.Fields(typed)...)...)
		if strings.TrimSpace(got) != want {
			t.Errorf("%q completes to %q, not %q", typed, got, want)
		}
	}
}

func TestTheImagesAreGivenAllTheirSource(t *testing.T) {
	root, err := filepath.Abs(repository)
	must(t, err)
	given := strings.Fields(read(t, repository+"/.dockerignore"))
	folders := run(t, os.Environ(), "go", "list", "-C", root, "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}\n{{end}}", "./cmd/lakesink", "./cmd/testenv")
	for folder := range strings.Lines(folders) {
		top, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(folder), root+"/"), "/")
		if !slices.Contains(given, "!"+top) {
			t.Errorf(".dockerignore leaves out %s", folder)
		}
	}
}
