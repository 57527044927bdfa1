//! Says whether a process has a name.

/// The kernel cuts a comm to so many bytes.
const COMM_LEN: usize = 15;
/// These take the name of a script that starts with `#!/usr/bin/env`, or that is their argument.
const INTERPRETERS: &str = "sh ash bash dash ksh zsh python perl ruby node lua php tclsh";

fn without_folder(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

fn is_interpreter(program: &[u8]) -> bool {
    let version = program.iter().rev().take_while(|byte| matches!(byte, b'0'..=b'9' | b'.'));
    let stem = &program[..program.len() - version.count()];
    INTERPRETERS.split(' ').any(|known| known.as_bytes() == stem)
}

/// Whether `name` is the comm, the program in the command line, or the script that it runs.
pub(super) fn is_named(name: &[u8], comm: &[u8], command_line: &[u8]) -> bool {
    let mut words = command_line.split(|&byte| byte == 0);
    let program = without_folder(words.next().unwrap_or_default());
    let script = without_folder(words.find(|word| !word.starts_with(b"-")).unwrap_or_default());
    if program == name || script == name && is_interpreter(program) {
        return true;
    }
    // A daemon may overwrite its command line, so a comm that was cut counts unless that has the rest.
    let whole = [program, script].into_iter().find(|word| word.starts_with(comm));
    comm == &name[..name.len().min(COMM_LEN)]
        && (comm.len() < COMM_LEN || whole.is_none_or(|whole| whole == name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn programs_scripts_and_long_names_are_told_apart() {
        for (name, comm, line, expected) in [
            ("nginx", "nginx", "nginx: worker process", true),
            ("nginx", "nginx2", "/bin/nginx2", false),
            ("app", "main", "/opt/app|-v", true),
            ("job.py", "python3", "python3.11|-u|/opt/job.py", true),
            ("job.py", "vim", "vim|job.py", false),
            ("job.py", "shred", "shred|job.py", false),
            ("a-long-daemon-name", "a-long-daemon-n", "./a-long-daemon-name", true),
            ("a-long-daemon-name", "a-long-daemon-n", "./a-long-daemon-namesake", false),
            ("a-long-daemon-n", "a-long-daemon-n", "./a-long-daemon-name", false),
            ("a-long-daemon-name", "a-long-daemon-n", "worker 3", true),
            ("a-long-script-name", "a-long-script-n", "/bin/awk|-f|./a-long-script-name", true),
            ("a-long-script-name", "a-long-script-n", "/bin/sh|./a-long-script-nap", false),
        ] {
            let words = line.replace('|', "\0");
            let found = is_named(name.as_bytes(), comm.as_bytes(), words.as_bytes());
            assert_eq!(found, expected, "{name} in {line}");
        }
    }
}
