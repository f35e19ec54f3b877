// Package account looks up a container's users. os/user would do, if it knew their shells.
package account

import (
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
)

// A User is an entry of /etc/passwd, with its groups.
type User struct {
	// Name, Home and Shell are empty for a number that has no entry.
	Name, Home, Shell string
	UID, GID          uint32
	Groups            []uint32
}

// Lookup finds a user in the files under root. As for Docker, spec is a name or a number, which a colon
// and a group's name or number may follow. A number needs no entry.
func Lookup(root fs.FS, spec string) (User, error) {
	name, group, hasGroup := strings.Cut(spec, ":")
	var user User
	var ok bool
	if entry := find(read(root, "etc/passwd", 7), name); entry != nil {
		user = User{Name: entry[0], Home: entry[5], Shell: entry[6]}
		user.UID, _ = number(entry[2])
		if user.GID, ok = number(entry[3]); !ok {
			return User{}, fmt.Errorf("the user %q has no group in /etc/passwd", name)
		}
	} else if user.UID, ok = number(name); !ok {
		return User{}, fmt.Errorf("the image has no user %q", name)
	}
	groups := read(root, "etc/group", 4)
	if hasGroup {
		if entry := find(groups, group); entry != nil {
			group = entry[2]
		}
		if user.GID, ok = number(group); !ok {
			return User{}, fmt.Errorf("the image has no group %q", group)
		}
	}
	user.Groups = []uint32{user.GID}
	for _, entry := range groups {
		if gid, _ := number(entry[2]); user.Name != "" && gid != user.GID && slices.Contains(strings.Split(entry[3], ","), user.Name) {
			user.Groups = append(user.Groups, gid)
		}
	}
	return user, nil
}

// String returns the user's name, or else number.
func (u User) String() string {
	if u.Name == "" {
		return strconv.Itoa(int(u.UID))
	}
	return u.Name
}

// read returns the well-formed entries of a file, whose third field is a number.
func read(root fs.FS, path string, fields int) (entries [][]string) {
	data, _ := fs.ReadFile(root, path) // An image need not have it.
	for line := range strings.SplitSeq(string(data), "\n") {
		if entry := strings.Split(line, ":"); len(entry) == fields && entry[0] != "" {
			if _, ok := number(entry[2]); ok {
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

func find(entries [][]string, nameOrNumber string) []string {
	for _, entry := range entries {
		if entry[0] == nameOrNumber || entry[2] == nameOrNumber {
			return entry
		}
	}
	return nil
}

func number(text string) (uint32, bool) {
	n, err := strconv.ParseUint(text, 10, 31)
	return uint32(n), err == nil
}

// WithHome returns the text of /etc/passwd with another home for the named user.
func WithHome(passwd, name, home string) string {
	lines := strings.Split(passwd, "\n")
	for i, line := range lines {
		if entry := strings.Split(line, ":"); len(entry) == 7 && entry[0] == name {
			entry[5] = home
			lines[i] = strings.Join(entry, ":")
		}
	}
	return strings.Join(lines, "\n")
}
