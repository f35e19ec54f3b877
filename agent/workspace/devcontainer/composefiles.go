package devcontainer

import (
	"context"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/override"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/sirupsen/logrus"
	"go.yaml.in/yaml/v3"
)

// A project is a set of Compose files, merged.
//
// compose-go would open any path that the files name. So it is given their contents, it gets the
// files of "extends" through an extendsLoader, and "include" and "env_file" are carried out here.
type project struct {
	*reader
	services map[string]*service
	// sources are kept to find a setting's line.
	sources []yamlFile
}

type service struct {
	types.ServiceConfig
	raw map[string]any
	// vars are those that the service's file was interpolated with.
	vars map[string]string
}

type yamlFile struct {
	name string
	root *yaml.Node
}

// load adds the services of files, whose relative paths start at dir.
func (p *project) load(at position, files []string, dir string, vars map[string]string) {
	// compose-go asserts types in some parts of a file before it has validated them.
	defer func() {
		if recovered := recover(); recovered != nil {
			p.fail(position(p.display(files[0])), "not a valid Compose file: %v", recovered)
		}
	}()
	// It would also fill the workspace's log with advice on the style of the files.
	logrus.SetOutput(io.Discard)
	details := types.ConfigDetails{WorkingDir: dir, Environment: vars}
	for _, name := range files {
		data, err := p.readYAML(name)
		if err != nil {
			p.fail(at, "%v", err)
		}
		details.ConfigFiles = append(details.ConfigFiles, types.ConfigFile{Filename: p.display(name), Content: data})
	}
	if p.err != nil {
		return
	}
	first := position(details.ConfigFiles[0].Filename)
	extends := &extendsLoader{project: p}
	model, err := loader.LoadModelWithContext(context.Background(), details, func(o *loader.Options) {
		o.SetProjectName("devcontainer", false)
		o.SkipInclude, o.SkipNormalization = true, true
		o.ResourceLoaders = []loader.ResourceLoader{extends}
		o.Listeners = []loader.Listener{func(string, map[string]any) { extends.dir = dir }}
		o.Interpolate.Substitute = func(text string, lookup template.Mapping) (string, error) { return p.interpolate(first, text, lookup) }
	})
	if err != nil {
		p.failAtSetting(first, err)
		return
	}

	var includes []types.IncludeConfig
	if err := loader.Transform(model["include"], &includes); err != nil {
		p.fail(p.at("include"), "%v", err)
	}
	for _, include := range includes {
		p.include(include, dir, vars)
	}
	volumes, _ := model["volumes"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(volumes)) {
		raw, _ := volumes[name].(map[string]any)
		if others := otherKeys(raw, []string{"name"}); len(others) > 0 && (len(raw) > 1 || raw["driver"] != "local") {
			p.leaveOut(p.at("volumes", name), "%s: every volume is an ordinary one of the workspace's own", strings.Join(others, ", "))
		}
	}
	services, _ := model["services"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(services)) {
		raw, _ := services[name].(map[string]any)
		if err := p.addService(name, raw, vars); err != nil {
			p.fail(p.at("services", name), "%v", err)
		}
	}
}

func (p *project) addService(name string, raw map[string]any, vars map[string]string) (err error) {
	if included := p.services[name]; included != nil {
		if raw, err = override.ExtendService(included.raw, raw); err != nil {
			return err
		}
	}
	s := &service{raw: raw, vars: vars}
	p.services[name] = s
	err = loader.Transform(raw, &s.ServiceConfig)
	s.Name = name
	return err
}

func (p *project) include(include types.IncludeConfig, dir string, outer map[string]string) {
	at := p.at("include")
	var files []string
	for _, name := range include.Path {
		files = append(files, resolve(dir, name))
	}
	if len(files) == 0 || p.err != nil {
		return
	}
	ownDir := path.Dir(files[0])
	if include.ProjectDirectory != "" {
		ownDir = resolve(dir, include.ProjectDirectory)
	}
	vars := map[string]string{}
	if len(include.EnvFile) == 0 {
		p.readDefaultEnv(ownDir, &vars)
	}
	for _, name := range include.EnvFile {
		p.readDotEnv(at, resolve(dir, name), true, outer, &vars)
	}
	maps.Copy(vars, outer)
	p.load(at, files, ownDir, vars)
}

// readDefaultEnv adds the file .env of a directory, if it has one. A directory of that name is Python's.
func (p *project) readDefaultEnv(dir string, into *map[string]string) {
	name := path.Join(dir, ".env")
	if _, info, err := p.locate(name); err == nil && !info.IsDir() {
		p.readDotEnv(position(p.display(name)), name, false, nil, into)
	}
}

func (p *project) interpolate(file position, text string, lookup template.Mapping) (string, error) {
	var missing []string
	result, err := template.Substitute(text, func(name string) (string, bool) {
		value, found := lookup(name)
		if !found && !regexp.MustCompile(`\{`+regexp.QuoteMeta(name)+`:?[-+?]`).MatchString(text) {
			missing = append(missing, name)
		}
		if !p.expand(file, value) {
			return "", true
		}
		return value, found
	})
	for _, name := range missing {
		p.leaveOut(file, "${%s} is empty, as a repository cannot read the host's variables; give it a default, or set it in .env", name)
	}
	if len(missing) > 0 {
		p.incomplete = append(p.incomplete, result)
	}
	return result, err
}

var yamlError = regexp.MustCompile(`^yaml: line (\d+): (.*)`)

func (p *project) readYAML(name string) ([]byte, error) {
	data, err := p.read(name)
	if err != nil {
		return nil, err
	}
	file := yamlFile{p.display(name), new(yaml.Node)}
	if err := yaml.Unmarshal(data, file.root); err != nil {
		if parts := yamlError.FindStringSubmatch(err.Error()); parts != nil {
			p.fail(position(file.name+":"+parts[1]), "not valid YAML: %s", parts[2])
		}
		p.fail(position(file.name), "%v", err)
		return nil, err
	}
	if len(file.root.Content) > 0 {
		p.sources = append(p.sources, file)
	}
	return data, nil
}

// at returns the position of a setting in the last file that has it, or else of what would contain it.
func (p *project) at(keys ...string) position {
	place, deepest := "", -1
	for _, file := range p.sources {
		node, line, depth := file.root.Content[0], 1, 0
		for _, key := range keys {
			i := 0
			for i < len(node.Content) && node.Content[i].Value != key {
				i += 2
			}
			if node.Kind != yaml.MappingNode || i >= len(node.Content) {
				break
			}
			node, line, depth = node.Content[i+1], node.Content[i].Line, depth+1
		}
		if depth >= deepest {
			place, deepest = fmt.Sprintf("%s:%d", file.name, line), depth
		}
	}
	return position(place + ": " + strings.Join(keys, "."))
}

var (
	settingInError = regexp.MustCompile(`\b(?:services|volumes|networks|include)(?:\.[\w-]+)+`)
	unknownInError = regexp.MustCompile(`additional properties '([\w-]+)'`)
	fileInError    = regexp.MustCompile(`^validating [^:]+: `)
)

// failAtSetting adds a line to an error of compose-go, which at best names the setting.
func (p *project) failAtSetting(at position, err error) {
	message := fileInError.ReplaceAllString(err.Error(), "")
	setting := settingInError.FindString(message)
	keys := strings.FieldsFunc(setting, func(c rune) bool { return c == '.' })
	if unknown := unknownInError.FindStringSubmatch(message); unknown != nil {
		keys = append(keys, unknown[1])
	}
	if len(keys) > 0 {
		at = p.at(keys...)
	}
	p.fail(at, "%s", strings.TrimSpace(strings.TrimPrefix(message, setting)))
}

// An extendsLoader lets compose-go open a file of "extends" once that is known to be in the checkout.
type extendsLoader struct {
	*project
	// dir is where the next path starts. compose-go follows one chain of files to its end, and
	// tells a listener before it begins the next.
	dir string
}

func (*extendsLoader) Accept(string) bool { return true }

func (l *extendsLoader) Dir(string) string { return l.dir }

func (l *extendsLoader) Load(_ context.Context, name string) (string, error) {
	file := resolve(l.dir, name)
	if _, err := l.readYAML(file); err != nil {
		return "", fmt.Errorf("extends %s: %w", name, err)
	}
	l.dir = path.Dir(file)
	onDisk, _, err := l.locate(file)
	return onDisk, err
}
