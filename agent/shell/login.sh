# shellcheck shell=sh disable=SC1090,SC1091
# This reads a login shell's files. In between, it puts the PATH that the shell was
# started with ahead of the directories that /etc/profile has added.
warren_path=$PATH
if [ -r /etc/profile ]; then . /etc/profile; fi
warren_rest=$PATH:
while [ -n "$warren_rest" ]; do
	warren_item=${warren_rest%%:*} warren_rest=${warren_rest#*:}
	case :$warren_path: in
	*:"$warren_item":*) ;;
	*) warren_path=$warren_path${warren_item:+:$warren_item} ;;
	esac
done
export PATH="$warren_path"
unset warren_path warren_rest warren_item
if [ -n "${BASH_VERSION-}" ] && [ -r ~/.bash_profile ]; then
	. ~/.bash_profile
elif [ -n "${BASH_VERSION-}" ] && [ -r ~/.bash_login ]; then
	. ~/.bash_login
elif [ -r ~/.profile ]; then
	. ~/.profile
fi
