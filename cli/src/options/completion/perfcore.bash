# shellcheck shell=bash
# Completes perfcore's commands and flags in bash. Where it offers nothing, bash offers files.
_perfcore() {
  local rows=(@ROWS@)
  local IFS=$'\n' command=perfcore index word before row
  local table=$'\n'${rows[*]}
  COMPREPLY=()
  for ((index = 1; index <= COMP_CWORD; index++)); do
    word=${COMP_WORDS[index]} before=${COMP_WORDS[index - 1]}
    # bash splits a value at these two signs.
    if [[ $word == [=:] || $before == [=:] || $table == *$'\n'"$command|value|$before|"* ]]; then
      ((index < COMP_CWORD)) || return 0
    elif ((index == COMP_CWORD)); then
      break
    elif [[ $table == *$'\n'"$command|command|$word|"* ]]; then
      command+=" $word"
    elif [[ $word == -- || $word != -* && $table == *$'\n'"$command|program|"* ]]; then
      return 0
    fi
  done
  for row in "${rows[@]}"; do
    if [[ $row == "$command|command|$word"* || $word == -* && ($row == "$command|switch|$word"* || $row == "$command|value|$word"*) ]]; then
      row=${row#*|*|}
      COMPREPLY+=("${row%%|*}")
    fi
  done
}
complete -o default -F _perfcore perfcore
