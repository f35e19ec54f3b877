package released

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

func TestOneMachine(t *testing.T) {
	writeFixtures(t, "machine", writeMachine)
	forEachRelease(t, "machine", "data directory", func(s *site) {
		s.unpack("data-dir.tar.gz", s.options().Site.Dir)
		s.up()
		s.startProvider(rig.Host{}, "--etcd-endpoints", s.loadEtcd("sidecar-etcd.json"))
		s.check(liveFields + sleeperStatus)
	})
	forEachRelease(t, "machine", "backup", func(s *site) {
		s.restore(rig.Host{}, "--data-dir", s.options().Site.Dir)
		s.up()
		s.startProvider(rig.Host{}, "--etcd-endpoints", s.loadEtcd("sidecar-etcd.json"))
		s.check(liveFields + sleeperStatus + restoredFields)
	})
}

func writeMachine(s *site) {
	s.up()
	s.populate()
	etcd := s.startEtcd()
	sidecar := s.startProvider(rig.Host{}, "--etcd-endpoints", etcd)
	s.populateProvider()
	s.connectSleeper()
	s.eventually(func() error {
		return s.call("root", http.MethodPost, rdeAgents+"sleeper/sleep", "").expect(http.StatusNoContent)
	})
	s.recordAnswers()

	s.backUp(rig.Host{}, "--data-dir", s.gateway.Dir)
	s.stop(s.gateway.Process)
	s.stop(sidecar)
	s.pack("data-dir.tar.gz", s.gateway.Dir)
	s.saveEtcd("sidecar-etcd.json", etcd)
}

func (s *site) up() {
	s.useGateway(must.Get(s.rig.Up(s.options("--xds-port", fmt.Sprint(xdsPort))))(s).Gateway)
}

func (s *site) backUp(host rig.Host, flags ...string) {
	command := rig.Command{Host: host, Program: "warrend", Args: append([]string{"backup", "-"}, flags...)}
	s.save("backup.gz", []byte(must.Get(s.rig.Output(command))(s)))
}

func (s *site) restore(host rig.Host, flags ...string) {
	command := rig.Command{Host: host, Program: "warrend", Args: append([]string{"restore", "-"}, flags...), Stdin: string(s.load("backup.gz"))}
	must.Get(s.rig.Output(command))(s)
}

// pack saves a directory's files with their modes, and nothing about their owner.
func (s *site) pack(name, dir string) {
	var packed bytes.Buffer
	compressor := must.Get(gzip.NewWriterLevel(&packed, gzip.BestCompression))(s)
	archive, files := tar.NewWriter(compressor), os.DirFS(dir)
	must.Do(s, fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, mode := must.Get(fs.ReadFile(files, path))(s), must.Get(entry.Info())(s).Mode()
		if bytes.Contains(data, []byte(s.rig.Dir)) {
			return fmt.Errorf("%s has a path of this machine", path)
		}
		must.Do(s, archive.WriteHeader(&tar.Header{Name: path, Mode: int64(mode), Size: int64(len(data))}))
		_, err = archive.Write(data)
		return err
	}))
	must.Do(s, errors.Join(archive.Close(), compressor.Close()))
	s.save(name, packed.Bytes())
}

func (s *site) unpack(name, dir string) {
	must.Do(s, os.Mkdir(dir, 0o700))
	root := must.Get(os.OpenRoot(dir))(s)
	defer root.Close()
	archive := tar.NewReader(must.Get(gzip.NewReader(bytes.NewReader(s.load(name))))(s))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		must.Do(s, err)
		must.Do(s, root.MkdirAll(filepath.Dir(header.Name), 0o700))
		file := must.Get(root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE, header.FileInfo().Mode()))(s)
		_, err = io.CopyN(file, archive, header.Size)
		must.Do(s, errors.Join(err, file.Close()))
	}
}
