# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_trimtab_agent_global_optspecs
    string join \n config= json h/help V/version
end

function __fish_trimtab_agent_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_trimtab_agent_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_trimtab_agent_using_subcommand
    set -l cmd (__fish_trimtab_agent_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c trimtab-agent -n "__fish_trimtab_agent_needs_command" -l config -d 'The device\'s settings [default: /etc/trimtab/agent.toml]' -r -F
complete -c trimtab-agent -n "__fish_trimtab_agent_needs_command" -l json -d 'Print one JSON object, also on failure'
complete -c trimtab-agent -n "__fish_trimtab_agent_needs_command" -s h -l help -d 'Print help'
complete -c trimtab-agent -n "__fish_trimtab_agent_needs_command" -s V -l version -d 'Print version'
complete -c trimtab-agent -n "__fish_trimtab_agent_needs_command" -f -a "provision" -d 'Write agent.toml, check the repo, trust, the clock and the server, and start the agent'
complete -c trimtab-agent -n "__fish_trimtab_agent_needs_command" -f -a "adopt" -d 'Draft a role from files, units and packages of this device'
complete -c trimtab-agent -n "__fish_trimtab_agent_needs_command" -f -a "run" -d 'Pull, converge and report until stopped'
complete -c trimtab-agent -n "__fish_trimtab_agent_needs_command" -f -a "once" -d 'Pull, converge, report and exit: 0 only if current, synced and healthy'
complete -c trimtab-agent -n "__fish_trimtab_agent_needs_command" -f -a "plan" -d 'Show what the branch\'s tip would change, and change nothing: 3 if there is something'
complete -c trimtab-agent -n "__fish_trimtab_agent_needs_command" -f -a "try" -d 'Follow an unsigned work tree for a time, on a bench device: 0 only if synced and healthy'
complete -c trimtab-agent -n "__fish_trimtab_agent_needs_command" -f -a "status" -d 'Show how the device is doing'
complete -c trimtab-agent -n "__fish_trimtab_agent_needs_command" -f -a "pause" -d 'Leave one resource or the whole device alone for a time. Drift is still reported'
complete -c trimtab-agent -n "__fish_trimtab_agent_needs_command" -f -a "resume" -d 'End a pause or all of them, and try again what is escalated'
complete -c trimtab-agent -n "__fish_trimtab_agent_needs_command" -f -a "history" -d 'List the drift that was found and what was done, oldest first'
complete -c trimtab-agent -n "__fish_trimtab_agent_needs_command" -f -a "identity" -d 'Print the device\'s two lines for the inventory, making its keys the first time'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand provision" -l fleet -d 'What `trimtab id` prints' -r
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand provision" -l server -d 'The status server' -r
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand provision" -l repo -d 'The fleet repo [default: the server\'s mirror]' -r
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand provision" -l branch -d 'The branch to follow [default: main]' -r
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand provision" -l join-token -d 'The server\'s, with which the device asks to be accepted' -r
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand provision" -l device -d 'The device\'s id [default: the host name]' -r
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand provision" -l device-from -d 'Take the id from the hardware [default for an image: serial]' -r -f -a "serial\t''
mac\t''"
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand provision" -l token-file -d 'A token for the repo. This file and the next three are copied beside agent.toml' -r -F
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand provision" -l ssh-key -d 'A private key for the repo' -r -F
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand provision" -l known-hosts -d 'Accept only these SSH host keys' -r -F
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand provision" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand provision" -l image -d 'The mounted root file system of an image, in place of this machine' -r -F
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand provision" -l config -d 'The device\'s settings [default: /etc/trimtab/agent.toml]' -r -F
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand provision" -l force -d 'Replace a valid agent.toml even if the new settings do not work'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand provision" -l no-start -d 'Leave the agent\'s unit as it is'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand provision" -l json -d 'Print one JSON object, also on failure'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand provision" -s h -l help -d 'Print help'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand adopt" -l file -d 'A file, a link, or a directory with all that is in it. May be repeated, as may the next two' -r
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand adopt" -l unit -d 'A systemd unit, with its files in /etc/systemd/system' -r
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand adopt" -l package -d 'An installed package, at its present version' -r
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand adopt" -l config -d 'The device\'s settings [default: /etc/trimtab/agent.toml]' -r -F
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand adopt" -l json -d 'Print one JSON object, also on failure'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand adopt" -s h -l help -d 'Print help'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand run" -l config -d 'The device\'s settings [default: /etc/trimtab/agent.toml]' -r -F
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand run" -l json -d 'Print one JSON object, also on failure'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand run" -s h -l help -d 'Print help'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand once" -l from -d 'Read a file from `trimtab bundle` instead of pulling' -r -F
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand once" -l timeout -d 'Stop waiting for the device to settle after this long' -r
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand once" -l config -d 'The device\'s settings [default: /etc/trimtab/agent.toml]' -r -F
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand once" -l json -d 'Print one JSON object, also on failure'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand once" -s h -l help -d 'Print help'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand plan" -l config -d 'The device\'s settings [default: /etc/trimtab/agent.toml]' -r -F
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand plan" -l json -d 'Print one JSON object, also on failure'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand plan" -s h -l help -d 'Print help'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand try" -l for -d 'Go back to the commit after this long' -r
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand try" -l device -d 'Take the labels and vars of this device of the inventory [default: this one]' -r
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand try" -l skip -d 'Leave out a resource that this machine cannot have. May be repeated' -r
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand try" -l secret -d 'A made-up value for a secret that this machine cannot read. May be repeated' -r
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand try" -l config -d 'The device\'s settings [default: /etc/trimtab/agent.toml]' -r -F
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand try" -l undo -d 'Go back to the commit now'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand try" -l check -d 'Test it and undo it: it must converge, pass its probes, need no second pass and leave no trace'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand try" -l json -d 'Print one JSON object, also on failure'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand try" -s h -l help -d 'Print help'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand status" -l config -d 'The device\'s settings [default: /etc/trimtab/agent.toml]' -r -F
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand status" -l json -d 'Print one JSON object, also on failure'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand status" -s h -l help -d 'Print help'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand pause" -l for -r
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand pause" -l reason -d 'Shown in the status and on the dashboard' -r
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand pause" -l config -d 'The device\'s settings [default: /etc/trimtab/agent.toml]' -r -F
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand pause" -l json -d 'Print one JSON object, also on failure'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand pause" -s h -l help -d 'Print help'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand resume" -l config -d 'The device\'s settings [default: /etc/trimtab/agent.toml]' -r -F
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand resume" -l json -d 'Print one JSON object, also on failure'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand resume" -s h -l help -d 'Print help'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand history" -l config -d 'The device\'s settings [default: /etc/trimtab/agent.toml]' -r -F
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand history" -l json -d 'Print one JSON object, also on failure'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand history" -s h -l help -d 'Print help'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand identity" -l config -d 'The device\'s settings [default: /etc/trimtab/agent.toml]' -r -F
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand identity" -l reset -d 'Replace the keys, as a cloned card must. The device then has to be accepted again'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand identity" -l json -d 'Print one JSON object, also on failure'
complete -c trimtab-agent -n "__fish_trimtab_agent_using_subcommand identity" -s h -l help -d 'Print help'
