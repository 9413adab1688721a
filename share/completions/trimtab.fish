# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_trimtab_global_optspecs
    string join \n C= h/help V/version
end

function __fish_trimtab_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_trimtab_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_trimtab_using_subcommand
    set -l cmd (__fish_trimtab_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c trimtab -n "__fish_trimtab_needs_command" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_needs_command" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_needs_command" -s V -l version -d 'Print version'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "demo" -d 'Run a live local fleet with its dashboard'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "init" -d 'Make a fleet repo, with KEY as its admin and signer'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "id" -d 'Print the fleet ID'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "check" -d 'Validate the work tree for every device'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "render" -d 'Show one device\'s desired state, and where each value comes from'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "plan" -d 'Show what the work tree changes on which devices: 3 if there is something'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "try" -d 'Run the work tree on a bench device before it is merged, or test it for CI'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "app" -d 'Take up a new release of an app'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "os" -d 'Take up a new OS image'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "agent" -d 'Take up a new release of the agent'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "verify" -d 'Judge the signatures of commits'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "trust" -d 'Change who may sign'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "secret" -d 'Manage encrypted values'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "shard" -d 'Lay out the inventory and its keys so that each device fetches only its own'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "release" -d 'Sign a branch\'s tree onto the branch that devices follow'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "endorse" -d 'Show what the checked-out commit changes, and add your signature to it'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "bundle" -d 'Write one file that takes a branch to devices without a network'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "status" -d 'Show how the fleet is doing, or one device'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "task" -d 'Have devices do something that their commit lists'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "logs" -d 'Read a log of a device'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "tunnel" -d 'Reach a port on a device\'s loopback'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "ssh" -d 'Run ssh through a tunnel, with the host key that the device has signed'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "gap" -d 'List what devices cannot mend by themselves, and approve remedies'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "device" -d 'Accept new devices, change their labels, and retire old ones'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "rollout" -d 'Watch and steer the waves'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "operator" -d 'Say who may use the status server, and for what'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "provision" -d 'Write a mounted image\'s agent.toml, and check that it would work'
complete -c trimtab -n "__fish_trimtab_needs_command" -f -a "generate" -d 'Write JSON Schemas, shell completions and man pages'
complete -c trimtab -n "__fish_trimtab_using_subcommand demo" -l listen -d 'Where the dashboard listens [default: a free port]' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand demo" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand demo" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand init" -l key -d 'An SSH private key, or the .pub file of one that ssh-agent holds [default: one that is made in ~/.config/trimtab]' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand init" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand init" -l starter -d 'Begin with one role, which gives every device /etc/motd, a small service, its log and a task to restart it'
complete -c trimtab -n "__fish_trimtab_using_subcommand init" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand id" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand id" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand check" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand check" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand render" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand render" -l json -d 'Print one JSON object'
complete -c trimtab -n "__fish_trimtab_using_subcommand render" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand plan" -l from -d 'What to compare with [default: the branch\'s upstream, or else HEAD]' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand plan" -l device -d 'Only this device' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand plan" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand plan" -l json -d 'Print one JSON object'
complete -c trimtab -n "__fish_trimtab_using_subcommand plan" -l markdown -d 'Print a comment for a pull request'
complete -c trimtab -n "__fish_trimtab_using_subcommand plan" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand try" -l ssh -d 'The bench device, as `ssh` takes it. Without it, only --check and --undo work, on this machine' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand try" -l config -d 'That machine\'s agent.toml [default: /etc/trimtab/agent.toml]' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand try" -l for -d 'Go back to the commit after this long' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand try" -l device -d 'Take the labels and vars of this device of the inventory [default: this one]' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand try" -l skip -d 'Leave out a resource that this machine cannot have. May be repeated' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand try" -l secret -d 'A made-up value for a secret that this machine cannot read. May be repeated' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand try" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand try" -l undo -d 'Go back to the commit now'
complete -c trimtab -n "__fish_trimtab_using_subcommand try" -l check -d 'Test it and undo it: it must converge, pass its probes, need no second pass and leave no trace'
complete -c trimtab -n "__fish_trimtab_using_subcommand try" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand app; and not __fish_seen_subcommand_from update" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand app; and not __fish_seen_subcommand_from update" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand app; and not __fish_seen_subcommand_from update" -f -a "update" -d 'Download a release, and write its version and hashes into the role'
complete -c trimtab -n "__fish_trimtab_using_subcommand app; and __fish_seen_subcommand_from update" -l role -d 'The role to change, if several have this app' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand app; and __fish_seen_subcommand_from update" -l version -d 'The release\'s version' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand app; and __fish_seen_subcommand_from update" -l url -d 'Where devices get it. Give it once, or once for each architecture' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand app; and __fish_seen_subcommand_from update" -l file -d 'A copy of the release, in place of its download' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand app; and __fish_seen_subcommand_from update" -l patches -d 'Write patches from the last releases into this folder, to be put beside the release' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand app; and __fish_seen_subcommand_from update" -l from -d 'An earlier release to patch from, besides those in the history' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand app; and __fish_seen_subcommand_from update" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand app; and __fish_seen_subcommand_from update" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand os; and not __fish_seen_subcommand_from update" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand os; and not __fish_seen_subcommand_from update" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand os; and not __fish_seen_subcommand_from update" -f -a "update" -d 'Download an OS image, and write its version, hash and size into the role'
complete -c trimtab -n "__fish_trimtab_using_subcommand os; and __fish_seen_subcommand_from update" -l role -d 'The role to change, if several have this OS' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand os; and __fish_seen_subcommand_from update" -l version -d 'The release\'s version' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand os; and __fish_seen_subcommand_from update" -l url -d 'Where devices get it. Give it once, or once for each architecture' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand os; and __fish_seen_subcommand_from update" -l file -d 'A copy of the release, in place of its download' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand os; and __fish_seen_subcommand_from update" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand os; and __fish_seen_subcommand_from update" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand agent; and not __fish_seen_subcommand_from update" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand agent; and not __fish_seen_subcommand_from update" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand agent; and not __fish_seen_subcommand_from update" -f -a "update" -d 'Download an agent, and write its version and hashes into [agent.update]'
complete -c trimtab -n "__fish_trimtab_using_subcommand agent; and __fish_seen_subcommand_from update" -l in -d 'The file to change, such as groups/canary.toml [default: the one that has the table, or else fleet.toml]' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand agent; and __fish_seen_subcommand_from update" -l version -d 'The release\'s version' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand agent; and __fish_seen_subcommand_from update" -l url -d 'Where devices get it. Give it once, or once for each architecture' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand agent; and __fish_seen_subcommand_from update" -l file -d 'A copy of the release, in place of its download' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand agent; and __fish_seen_subcommand_from update" -l patches -d 'Write patches from the last releases into this folder, to be put beside the release' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand agent; and __fish_seen_subcommand_from update" -l from -d 'An earlier release to patch from, besides those in the history' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand agent; and __fish_seen_subcommand_from update" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand agent; and __fish_seen_subcommand_from update" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand verify" -l allowed-signers -d 'Judge by this OpenSSH file, in any repository, and not by the fleet\'s policies' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand verify" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand verify" -l json -d 'Print one JSON object for each commit'
complete -c trimtab -n "__fish_trimtab_using_subcommand verify" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and not __fish_seen_subcommand_from show add-signer remove-signer add-admin remove-admin threshold signatures releases-only sign" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and not __fish_seen_subcommand_from show add-signer remove-signer add-admin remove-admin threshold signatures releases-only sign" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and not __fish_seen_subcommand_from show add-signer remove-signer add-admin remove-admin threshold signatures releases-only sign" -f -a "show" -d 'Print the newest policy'
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and not __fish_seen_subcommand_from show add-signer remove-signer add-admin remove-admin threshold signatures releases-only sign" -f -a "add-signer" -d 'Let a key sign commits'
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and not __fish_seen_subcommand_from show add-signer remove-signer add-admin remove-admin threshold signatures releases-only sign" -f -a "remove-signer" -d 'Stop a key from signing commits'
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and not __fish_seen_subcommand_from show add-signer remove-signer add-admin remove-admin threshold signatures releases-only sign" -f -a "add-admin" -d 'Let a key approve policies'
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and not __fish_seen_subcommand_from show add-signer remove-signer add-admin remove-admin threshold signatures releases-only sign" -f -a "remove-admin" -d 'Stop a key from approving policies'
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and not __fish_seen_subcommand_from show add-signer remove-signer add-admin remove-admin threshold signatures releases-only sign" -f -a "threshold" -d 'Set how many admins must approve a policy'
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and not __fish_seen_subcommand_from show add-signer remove-signer add-admin remove-admin threshold signatures releases-only sign" -f -a "signatures" -d 'Set how many different signers must sign a commit before devices take it'
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and not __fish_seen_subcommand_from show add-signer remove-signer add-admin remove-admin threshold signatures releases-only sign" -f -a "releases-only" -d 'Have devices accept only what `trimtab release` made for their branch'
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and not __fish_seen_subcommand_from show add-signer remove-signer add-admin remove-admin threshold signatures releases-only sign" -f -a "sign" -d 'Approve a policy that another admin wrote'
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from show" -l server -d 'The status server, to name the devices whose agent does not enforce `signatures`' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from show" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from show" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from show" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from show" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from add-signer" -l key -d 'An admin\'s private key, or the .pub file of one that ssh-agent holds. May be repeated' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from add-signer" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from add-signer" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from remove-signer" -l key -d 'An admin\'s private key, or the .pub file of one that ssh-agent holds. May be repeated' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from remove-signer" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from remove-signer" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from add-admin" -l key -d 'An admin\'s private key, or the .pub file of one that ssh-agent holds. May be repeated' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from add-admin" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from add-admin" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from remove-admin" -l key -d 'An admin\'s private key, or the .pub file of one that ssh-agent holds. May be repeated' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from remove-admin" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from remove-admin" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from threshold" -l key -d 'An admin\'s private key, or the .pub file of one that ssh-agent holds. May be repeated' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from threshold" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from threshold" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from signatures" -l key -d 'An admin\'s private key, or the .pub file of one that ssh-agent holds. May be repeated' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from signatures" -l server -d 'The status server, to name the devices whose agent does not enforce `signatures`' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from signatures" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from signatures" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from signatures" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from signatures" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from releases-only" -l key -d 'An admin\'s private key, or the .pub file of one that ssh-agent holds. May be repeated' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from releases-only" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from releases-only" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from sign" -l key -d 'An admin\'s private key, or the .pub file of one that ssh-agent holds. May be repeated' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from sign" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand trust; and __fish_seen_subcommand_from sign" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and not __fish_seen_subcommand_from set list rekey rotate whoami add-operator remove-operator" -l signed -d 'If HEAD is unsigned, as after a merge on the forge: a signed commit with the same recipients' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and not __fish_seen_subcommand_from set list rekey rotate whoami add-operator remove-operator" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and not __fish_seen_subcommand_from set list rekey rotate whoami add-operator remove-operator" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and not __fish_seen_subcommand_from set list rekey rotate whoami add-operator remove-operator" -f -a "set" -d 'Encrypt the value on standard input, for use as {{ secrets.NAME }}'
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and not __fish_seen_subcommand_from set list rekey rotate whoami add-operator remove-operator" -f -a "list" -d 'List the secrets, and who can read them'
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and not __fish_seen_subcommand_from set list rekey rotate whoami add-operator remove-operator" -f -a "rekey" -d 'Give each scope\'s key to the devices and operators that should have it now'
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and not __fish_seen_subcommand_from set list rekey rotate whoami add-operator remove-operator" -f -a "rotate" -d 'Replace every scope\'s key, so that whoever has left cannot read new values'
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and not __fish_seen_subcommand_from set list rekey rotate whoami add-operator remove-operator" -f -a "whoami" -d 'Print your own age recipient, for another operator to add'
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and not __fish_seen_subcommand_from set list rekey rotate whoami add-operator remove-operator" -f -a "add-operator" -d 'Let another operator read every secret'
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and not __fish_seen_subcommand_from set list rekey rotate whoami add-operator remove-operator" -f -a "remove-operator" -d 'Stop an operator from reading new values, and replace every scope\'s key'
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from set" -l match -d 'Only for devices with this label. May be repeated' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from set" -l signed -d 'If HEAD is unsigned, as after a merge on the forge: a signed commit with the same recipients' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from set" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from set" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from list" -l signed -d 'If HEAD is unsigned, as after a merge on the forge: a signed commit with the same recipients' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from list" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from list" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from rekey" -l signed -d 'If HEAD is unsigned, as after a merge on the forge: a signed commit with the same recipients' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from rekey" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from rekey" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from rotate" -l signed -d 'If HEAD is unsigned, as after a merge on the forge: a signed commit with the same recipients' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from rotate" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from rotate" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from whoami" -l signed -d 'If HEAD is unsigned, as after a merge on the forge: a signed commit with the same recipients' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from whoami" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from whoami" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from add-operator" -l signed -d 'If HEAD is unsigned, as after a merge on the forge: a signed commit with the same recipients' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from add-operator" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from add-operator" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from remove-operator" -l signed -d 'If HEAD is unsigned, as after a merge on the forge: a signed commit with the same recipients' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from remove-operator" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand secret; and __fish_seen_subcommand_from remove-operator" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand shard" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand shard" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand release" -l from -d 'What to release' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand release" -l to -d 'The branch that devices follow' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand release" -l key -d 'The SSH key to sign with [default: Git\'s user.signingKey]' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand release" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand release" -l skip-waves -d 'Send it to every device at once'
complete -c trimtab -n "__fish_trimtab_using_subcommand release" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand endorse" -l key -d 'Your private key, or the .pub file of one that ssh-agent holds' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand endorse" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand endorse" -l yes -d 'Do not ask after the plan. Without a terminal, nothing is asked'
complete -c trimtab -n "__fish_trimtab_using_subcommand endorse" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand bundle" -l branch -d 'The branch that the devices follow' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand bundle" -l arch -d 'Take apps and OS images only for this architecture [default: for all]' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand bundle" -l artifact -d 'An app\'s file or an OS image, in place of its download' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand bundle" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand bundle" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand status" -l match -d 'Only devices with this label. May be repeated' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand status" -l vital -d 'Only devices that meet this, such as "disk over 90%" or "security>0". May be repeated' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand status" -l sort -d 'Order the devices by this vital, the highest first' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand status" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand status" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand status" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand status" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand status" -l ascending -d 'The lowest first'
complete -c trimtab -n "__fish_trimtab_using_subcommand status" -l json
complete -c trimtab -n "__fish_trimtab_using_subcommand status" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and not __fish_seen_subcommand_from list run show withdraw" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and not __fish_seen_subcommand_from list run show withdraw" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and not __fish_seen_subcommand_from list run show withdraw" -f -a "list" -d 'Show the tasks that devices offer'
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and not __fish_seen_subcommand_from list run show withdraw" -f -a "run" -d 'Have devices run a task once, and show what comes of it: 1 if it fails, 3 if some device has yet to run it'
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and not __fish_seen_subcommand_from list run show withdraw" -f -a "show" -d 'Show the latest run of a task, with its output'
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and not __fish_seen_subcommand_from list run show withdraw" -f -a "withdraw" -d 'Take back a request that devices have not taken yet'
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from list" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from list" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from list" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from list" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from list" -l json
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from list" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from run" -l device -d 'For this device alone' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from run" -l match -l label -d 'For the devices with this label. May be repeated' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from run" -l by -d 'Your name, for the timeline' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from run" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from run" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from run" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from run" -l param -d 'One of the task\'s choices for a parameter. May be repeated' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from run" -l rate -d 'How many devices get their turn in a second, a minute or an hour' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from run" -l expires -d 'How long the request waits for a device that is offline or held' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from run" -l wait -d 'Wait this long at most, also for a device that is offline or held [default: while any device is getting on]' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from run" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from run" -l all -d 'For every device that has the task'
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from run" -l json
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from run" -l no-wait -d 'Return as soon as the server has the request'
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from run" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from show" -l device -d 'For this device alone' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from show" -l match -l label -d 'For the devices with this label. May be repeated' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from show" -l by -d 'Your name, for the timeline' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from show" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from show" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from show" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from show" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from show" -l all -d 'For every device that has the task'
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from show" -l json
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from show" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from withdraw" -l device -d 'For this device alone' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from withdraw" -l match -l label -d 'For the devices with this label. May be repeated' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from withdraw" -l by -d 'Your name, for the timeline' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from withdraw" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from withdraw" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from withdraw" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from withdraw" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from withdraw" -l all -d 'For every device that has the task'
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from withdraw" -l json
complete -c trimtab -n "__fish_trimtab_using_subcommand task; and __fish_seen_subcommand_from withdraw" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand logs" -l since -d 'Begin this long ago, such as 10m or 2h. A device may not know the time of day' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand logs" -s n -l lines -d 'Begin with the last N lines [default: 100]' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand logs" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand logs" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand logs" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand logs" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand logs" -s f -l follow -d 'Go on with new lines as they come'
complete -c trimtab -n "__fish_trimtab_using_subcommand logs" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand tunnel" -l listen -d 'Take connections at this PORT of your loopback, or at HOST:PORT [default: use standard input and output]' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand tunnel" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand tunnel" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand tunnel" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand tunnel" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand tunnel" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand ssh" -l tunnel -d 'The device\'s tunnel to its SSH server [default: `ssh`, or else the one to port 22, or else its only one]' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand ssh" -l signed -d 'The signed commit to take the device\'s key from' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand ssh" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand ssh" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand ssh" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand ssh" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand ssh" -l print-config -d 'Start no ssh, and print its settings: for `scp -F`, rsync and editors'
complete -c trimtab -n "__fish_trimtab_using_subcommand ssh" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and not __fish_seen_subcommand_from list approve withdraw" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and not __fish_seen_subcommand_from list approve withdraw" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and not __fish_seen_subcommand_from list approve withdraw" -f -a "list" -d 'Show the gaps by score, with their remedies and what a model proposes'
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and not __fish_seen_subcommand_from list approve withdraw" -f -a "approve" -d 'Have devices try one of a gap\'s remedies, once'
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and not __fish_seen_subcommand_from list approve withdraw" -f -a "withdraw" -d 'Take back an approval that devices have not taken yet'
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from list" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from list" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from list" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from list" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from list" -l json
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from list" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from approve" -l device -d 'For this device alone' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from approve" -l by -d 'Your name for the timeline, if you use the shared token' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from approve" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from approve" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from approve" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from approve" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from approve" -l all -d 'For every device that has the gap'
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from approve" -l json
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from approve" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from withdraw" -l device -d 'For this device alone' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from withdraw" -l by -d 'Your name for the timeline, if you use the shared token' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from withdraw" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from withdraw" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from withdraw" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from withdraw" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from withdraw" -l all -d 'For every device that has the gap'
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from withdraw" -l json
complete -c trimtab -n "__fish_trimtab_using_subcommand gap; and __fish_seen_subcommand_from withdraw" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and not __fish_seen_subcommand_from pending accept reject label retire" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and not __fish_seen_subcommand_from pending accept reject label retire" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and not __fish_seen_subcommand_from pending accept reject label retire" -f -a "pending" -d 'List the devices that ask to join'
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and not __fish_seen_subcommand_from pending accept reject label retire" -f -a "accept" -d 'Write pending devices into the inventory, for you to commit'
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and not __fish_seen_subcommand_from pending accept reject label retire" -f -a "reject" -d 'Drop devices from the pending list. One that still has the join token asks again'
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and not __fish_seen_subcommand_from pending accept reject label retire" -f -a "label" -d 'Change a device\'s labels, and give it the secrets that go with them'
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and not __fish_seen_subcommand_from pending accept reject label retire" -f -a "retire" -d 'Mark devices as retired, so that they remove what the agent made and get no new secrets'
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from pending" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from pending" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from pending" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from pending" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from pending" -l json
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from pending" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from accept" -l label -d 'Give each this label. May be repeated' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from accept" -l key -d 'Only the request whose key\'s fingerprint starts like this' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from accept" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from accept" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from accept" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from accept" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from accept" -l all -d 'Every pending device about which there is no doubt'
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from accept" -l replace -d 'Take the new keys of a known device, as after a new SD card'
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from accept" -l commit -d 'Make a signed commit of the change, for you to push'
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from accept" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from reject" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from reject" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from reject" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from reject" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from reject" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from label" -l remove -d 'Take this label away. May be repeated' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from label" -l signed -d 'If HEAD is unsigned, as after a merge on the forge: a signed commit with the same recipients of secrets' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from label" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from label" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from retire" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand device; and __fish_seen_subcommand_from retire" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and not __fish_seen_subcommand_from status hold resume promote" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and not __fish_seen_subcommand_from status hold resume promote" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and not __fish_seen_subcommand_from status hold resume promote" -f -a "status" -d 'Show which commit is open to which wave, and why it waits'
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and not __fish_seen_subcommand_from status hold resume promote" -f -a "hold" -d 'Offer nothing new to any device, also after a push, until `resume`'
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and not __fish_seen_subcommand_from status hold resume promote" -f -a "resume" -d 'End a hold, and judge a halted wave afresh'
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and not __fish_seen_subcommand_from status hold resume promote" -f -a "promote" -d 'Pass one wave, whatever its devices report'
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from status" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from status" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from status" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from status" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from status" -l json
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from status" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from hold" -l seen -d 'Refuse if the rollout has changed since `status --json` gave this as `seen`' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from hold" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from hold" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from hold" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from hold" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from hold" -l json
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from hold" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from resume" -l seen -d 'Refuse if the rollout has changed since `status --json` gave this as `seen`' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from resume" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from resume" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from resume" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from resume" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from resume" -l json
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from resume" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from promote" -l commit -d 'Refuse unless this is the commit that the wave would pass on' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from promote" -l seen -d 'Refuse if the rollout has changed since `status --json` gave this as `seen`' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from promote" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from promote" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from promote" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from promote" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from promote" -l json
complete -c trimtab -n "__fish_trimtab_using_subcommand rollout; and __fish_seen_subcommand_from promote" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and not __fish_seen_subcommand_from add list remove" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and not __fish_seen_subcommand_from add list remove" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and not __fish_seen_subcommand_from add list remove" -f -a "add" -d 'Give a person a token of their own. It is the last word that is printed, and is never shown again'
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and not __fish_seen_subcommand_from add list remove" -f -a "list" -d 'Show who has a token'
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and not __fish_seen_subcommand_from add list remove" -f -a "remove" -d 'End a person\'s token, sessions, logs and tunnels'
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from add" -l role -d 'A viewer looks. Support also reads logs and runs tasks. An operator also steers. An admin also adds people' -r -f -a "viewer\t''
support\t''
operator\t''
admin\t''"
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from add" -l match -d 'Only the devices with this label. Repeat it for more labels, or for more values of one' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from add" -l expires -d 'How long the token lasts, such as 90d [default: until it is removed]' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from add" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from add" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from add" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from add" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from add" -l json
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from add" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from list" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from list" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from list" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from list" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from list" -l json
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from list" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from remove" -l server -d 'The status server. The sign-in link that it prints will do, token and all' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from remove" -l token -d 'Better given in the environment, where `ps` does not show it' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from remove" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from remove" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from remove" -l json
complete -c trimtab -n "__fish_trimtab_using_subcommand operator; and __fish_seen_subcommand_from remove" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand provision" -l fleet -d 'What `trimtab id` prints' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand provision" -l server -d 'The status server' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand provision" -l repo -d 'The fleet repo [default: the server\'s mirror]' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand provision" -l branch -d 'The branch to follow [default: main]' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand provision" -l join-token -d 'The server\'s, with which the device asks to be accepted' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand provision" -l device -d 'The device\'s id [default: the host name]' -r
complete -c trimtab -n "__fish_trimtab_using_subcommand provision" -l device-from -d 'Take the id from the hardware [default for an image: serial]' -r -f -a "serial\t''
mac\t''"
complete -c trimtab -n "__fish_trimtab_using_subcommand provision" -l token-file -d 'A token for the repo. This file and the next three are copied beside agent.toml' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand provision" -l ssh-key -d 'A private key for the repo' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand provision" -l known-hosts -d 'Accept only these SSH host keys' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand provision" -l ca-file -d 'PEM certificates to trust beside the system\'s' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand provision" -l image -d 'The mounted root file system of an image, in place of this machine' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand provision" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand provision" -l force -d 'Replace a valid agent.toml even if the new settings do not work'
complete -c trimtab -n "__fish_trimtab_using_subcommand provision" -l no-start -d 'Leave the agent\'s unit as it is'
complete -c trimtab -n "__fish_trimtab_using_subcommand provision" -s h -l help -d 'Print help'
complete -c trimtab -n "__fish_trimtab_using_subcommand generate" -s C -d 'Work as if started in this folder' -r -F
complete -c trimtab -n "__fish_trimtab_using_subcommand generate" -s h -l help -d 'Print help'
