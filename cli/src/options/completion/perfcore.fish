# Completes perfcore's commands and flags in fish. It fails where files are to be offered.
function __perfcore_offers
    set -l rows @ROWS@
    set -l command perfcore
    set -l is_value false
    for word in (commandline -opc)[2..]
        if $is_value
            set is_value false
        else if string match -q -- "$command|value|$word|*" $rows
            set is_value true
        else if string match -q -- "$command|command|$word|*" $rows
            set command "$command $word"
        else if test "$word" = --
            return 1
        else if not string match -q -- '-*' $word; and string match -q -- "$command|program|*" $rows
            return 1
        end
    end
    $is_value; and return 1
    set -l current (commandline -ct)
    set -l kinds command
    string match -q -- '-*' "$current"; and set kinds 'switch|value'
    set -l start (string escape --style=regex -- "$current")
    string replace -rf -- "^$command\|(?:$kinds)\|(""$start""[^|]*)\|" '$1'\t $rows
end
complete -c perfcore -n '__perfcore_offers >/dev/null' -f -a '(__perfcore_offers)'
