package devcontainer

import (
	"cmp"
	"crypto/sha256"
	"encoding/csv"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/format"

	"github.com/warren-rde/warren/internal/setup"
)

// A mount is as the file asks for it. Its kind is Docker's type, such as bind or volume.
type mount struct {
	setup.Mount
	kind string
	at   position
}

func (r *reader) readMount(v value) mount {
	if v.kind() != '{' {
		return r.parseMount(v.at(), v.text())
	}
	m := mount{kind: "volume", at: v.at()}
	v.each(func(key string, field value) { m.set(key, field.scalar()) })
	return m
}

// parseMount reads the argument of "docker run --mount".
func (r *reader) parseMount(at position, text string) mount {
	m := mount{kind: "volume", at: at}
	fields, err := csv.NewReader(strings.NewReader(text)).Read()
	if err != nil {
		r.fail(at, "%q is not of the form source=NAME,target=PATH,type=volume", text)
	}
	for _, field := range fields {
		key, text, _ := strings.Cut(strings.TrimSpace(field), "=")
		m.set(key, text)
	}
	return m
}

func (m *mount) set(key, text string) {
	switch strings.ToLower(key) {
	case "type":
		m.kind = text
	case "source", "src":
		m.Source = text
	case "target", "destination", "dst":
		m.Target = text
	case "readonly", "ro":
		m.ReadOnly = text != "false" && text != "0"
	}
}

// parseVolume reads the argument of "docker run --volume".
func (r *reader) parseVolume(at position, text string) mount {
	volume, err := format.ParseVolume(text)
	if err != nil {
		// As when the source is a variable of the host's.
		return mount{at: at, Mount: setup.Mount{Target: text}}
	}
	return mount{setup.Mount{Source: volume.Source, Target: volume.Target, ReadOnly: volume.ReadOnly}, volume.Type, at}
}

func (r *reader) readWorkspaceMount(v value) {
	if v.text() == "" {
		r.link(path.Join(setup.DefaultDirectory, path.Base(r.Folder)), r.Folder)
		return
	}
	// Whatever else it names, it is there to hold the source code.
	if m := r.readMount(v); !path.IsAbs(m.Target) {
		v.mustBe("a mount with an absolute target")
	} else if !r.linkToClone(m) {
		r.link(path.Clean(m.Target), r.Folder)
	}
}

// linkToClone adds a link if m mounts the clone, a part of it, or the directory that holds it.
func (r *reader) linkToClone(m mount) bool {
	if m.kind != "bind" || m.Source == "" || strings.HasPrefix(m.Source, "~") || !path.IsAbs(m.Target) {
		return false
	}
	source := resolve(r.Folder, m.Source)
	_, inside := under(r.Folder, source)
	switch {
	case inside:
		r.link(path.Clean(m.Target), source)
	case source == path.Dir(r.Folder):
		r.link(path.Join(m.Target, path.Base(r.Folder)), r.Folder)
	default:
		return false
	}
	return true
}

func (r *reader) link(at, target string) {
	if link := (Link{at, target}); at != target && !slices.Contains(r.links, link) {
		r.links = append(r.links, link)
	}
}

// followLinks returns the real path of name, so that nothing of Warren's depends on a link having been made.
func (r *reader) followLinks(name string) string {
	result, longest := name, 0
	for _, link := range r.links {
		if rel, ok := under(link.Path, name); ok && len(link.Path) > longest {
			result, longest = path.Join(link.Target, rel), len(link.Path)
		}
	}
	return result
}

// addMounts sorts the mounts of the workload's own container into links, volumes and paths of the host.
func (r *reader) addMounts(mounts []mount) {
	for _, m := range slices.DeleteFunc(mounts, r.linkToClone) {
		// A mount there would make the clone's directory before Git does, or hide it.
		target := r.followLinks(m.Target)
		_, inClone := under(r.Folder, target)
		_, overClone := under(target, r.Folder)
		switch {
		case inClone || overClone:
			r.leaveOut(m.at, "%s: the clone is on a volume already, and nothing is mounted in or over it", m.Target)
		case m.kind != "bind":
			r.addVolume(&r.plan.Volumes, m)
		case !r.isHostPath(m.Source) || !path.IsAbs(m.Target):
			r.leaveOut(m.at, "%s: a workspace cannot mount files of your own computer", m.Target)
		default:
			m.Source = path.Clean(m.Source)
			addMount(&r.plan.Privileges.HostPaths, m.Mount)
		}
	}
}

// isHostPath reports whether source means the same on any host, as /var/run/docker.sock does and ~/.ssh does not.
func (r *reader) isHostPath(source string) bool {
	_, besideClone := under(path.Dir(r.Folder), source)
	// compose-go has replaced ~ with this.
	home, _ := os.UserHomeDir()
	_, inHome := under(home, source)
	return path.IsAbs(source) && !besideClone && (!inHome || home == "/") &&
		!slices.ContainsFunc(r.incomplete, func(text string) bool { return strings.Contains(text, source) })
}

func (r *reader) addVolume(volumes *[]setup.Mount, m mount) {
	if m.kind != "volume" || m.Source == "" || !path.IsAbs(m.Target) {
		r.leaveOut(m.at, "%s: only a named volume can be mounted here, at an absolute path", cmp.Or(m.Target, m.Source))
		return
	}
	m.Source = dnsLabel(m.Source)
	addMount(volumes, m.Mount)
}

// addMount lets the last mount at a target win.
func addMount(mounts *[]setup.Mount, m setup.Mount) {
	m.Target = path.Clean(m.Target)
	*mounts = append(slices.DeleteFunc(*mounts, func(old setup.Mount) bool { return old.Target == m.Target }), m)
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// dnsLabel returns a name for a container or a volume. It depends on nothing but name, so that a
// volume is found again after a rebuild.
func dnsLabel(name string) string {
	const maxLength, hashLength = 40, 6
	label := strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(name), "-"), "-")
	if label == name && name != "" && len(name) <= maxLength {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	label = strings.TrimRight(label[:min(len(label), maxLength-hashLength-1)], "-")
	return strings.TrimLeft(fmt.Sprintf("%s-%x", label, sum[:hashLength/2]), "-")
}
