//! A shell in a real terminal emulator, at 80x24.

use crate::eventually;
use crate::support::Sandbox;

pub struct Tmux(pub Sandbox);

fn squeezed(screen: &str) -> String {
    let lines = screen.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
    Vec::from_iter(lines).join("\n")
}

impl Tmux {
    /// Types `command` at the prompt.
    pub fn start(sandbox: Sandbox, command: &str) -> Self {
        let tmux = Tmux(sandbox);
        tmux.run("-u new-session -d -x 80 -y 24 'PS1=ready: LC_ALL=C.UTF-8 bash --norc'");
        tmux.expect("ready:");
        tmux.press(&format!("'{command}' Enter"));
        tmux
    }

    pub fn run(&self, command: &str) -> String {
        self.0.shell(&format!("tmux -S socket -f /dev/null {command}")).ok()
    }

    /// Keys as tmux names them.
    pub fn press(&self, keys: &str) -> &Self {
        self.run(&format!("send-keys {keys}"));
        self
    }

    /// Waits for the screen to show `text`, in which one space stands for any number of them.
    #[track_caller]
    pub fn expect(&self, text: &str) -> String {
        self.wait(text, &|screen| screen.contains(text))
    }

    #[track_caller]
    pub fn wait(&self, what: &str, is_there: &dyn Fn(&str) -> bool) -> String {
        eventually(|| {
            let screen = self.run("capture-pane -p");
            if is_there(&squeezed(&screen)) {
                Ok(screen)
            } else {
                Err(format!("no {what} in:\n{screen}"))
            }
        })
    }

    /// Waits for the line in reverse video to hold `text`.
    #[track_caller]
    pub fn expect_selected(&self, text: &str) {
        eventually(|| {
            let screen = squeezed(&self.run("capture-pane -p -e"));
            let mut selected =
                screen.lines().filter(|line| line.contains("7m") && !line.contains("37m"));
            let is_there = selected.any(|line| line.contains(text));
            is_there.then_some(()).ok_or_else(|| format!("{text} is not selected in:\n{screen}"))
        })
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        self.0.shell("tmux -S socket kill-server");
    }
}
