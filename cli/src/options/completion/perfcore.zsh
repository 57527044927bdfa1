#compdef perfcore
# Completes perfcore's commands and flags in zsh.
local -a rows=(@ROWS@) offers
local command=perfcore kinds=command row
local -i index
for ((index = 2; index <= CURRENT; index++)); do
  if ((${rows[(I)$command\|value\|${(b)words[index - 1]}\|*]})); then
    ((index < CURRENT)) || { _files; return }
  elif ((index == CURRENT)); then
    break
  elif ((${rows[(I)$command\|command\|${(b)words[index]}\|*]})); then
    command+=" $words[index]"
  elif [[ $words[index] == -- || $words[index] != -* && ${rows[(I)$command\|program\|*]} != 0 ]]; then
    [[ $words[index] == -- ]] && ((index++))
    compset -n $index
    _normal
    return
  fi
done
compset -P 1 '--*=' && { _files; return }
[[ $PREFIX == -* ]] && kinds='(switch|value)'
for row in ${(M)rows:#$command\|$~kinds\|*}; do offers+=("${${row#*\|*\|}/\|/:}"); done
_describe perfcore offers || _files
