//! What follows from the table of kinds: `Kind`, `Spec`, and the way from each to its kind's `Format`.
//!
//! The calls are static. With trait objects, the agent would carry the schemas and all else that only the CLI uses.

/// A row is `"name" => Variant(Type)`, where the type implements `Format`.
/// A kind whose spec holds nothing names a unit struct instead: `"name" => Variant by Unit`.
macro_rules! kinds {
    ($($name:literal => $variant:ident $(($spec:ty))? $(by $unit:path)?,)*) => {
        use self::format::Format as _;

        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $($variant,)*
        }

        #[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
        #[serde(rename_all = "lowercase")]
        pub enum Spec {
            $($variant $(($spec))?,)*
            /// A `dir`, `file` or `link` with `state = "absent"`.
            Absent,
        }

        /// Evaluates `$body` with `$format` as the type that implements the kind's `Format`.
        macro_rules! with_format {
            ($kind:expr, $format:ident => $body:expr) => {
                match $kind {
                    $(Kind::$variant => {
                        type $format = $($spec)? $($unit)?;
                        $body
                    })*
                }
            };
        }

        /// Evaluates `$body` with `$own` as a reference to the value that implements `Format`.
        macro_rules! with_value {
            ($value:expr, $own:ident => $body:expr) => {
                match $value {
                    $(
                        $(Spec::$variant($own) => {
                            let _: &$spec = $own;
                            $body
                        })?
                        $(Spec::$variant => {
                            let $own = &$unit;
                            $body
                        })?
                    )*
                    Spec::Absent => {
                        let $own = &absent::Absent;
                        $body
                    }
                }
            };
        }

        impl Kind {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            pub fn named(name: &str) -> Option<Self> {
                Self::ALL.into_iter().find(|kind| kind.name() == name)
            }

            pub fn is_path(self) -> bool {
                self.properties().is_path
            }

            /// Whether it keeps a process running.
            pub fn is_workload(self) -> bool {
                self.properties().is_workload
            }

            /// Whether `heals` and `remedies` may list it.
            pub fn can_mend(self) -> bool {
                self.properties().can_mend
            }

            pub(crate) fn properties(self) -> &'static format::Properties {
                with_format!(self, Own => &Own::PROPERTIES)
            }

            pub(crate) fn canonical_name(self, name: &str) -> Result<String, String> {
                with_format!(self, Own => Own::canonical_name(self, name))
            }

            pub(crate) fn read(self, input: &format::Input) -> Result<Spec, crate::Problem> {
                with_format!(self, Own => Own::read(input))
            }

            pub(crate) fn schema(self) -> Vec<serde_json::Value> {
                with_format!(self, Own => Own::schema())
            }
        }

        impl Spec {
            /// What a reviewer should see of it, apart from [`Spec::content`].
            pub fn attributes(&self) -> serde_json::Value {
                with_value!(self, own => own.attributes())
            }

            /// The bytes that it puts on the device, if it has any.
            pub fn content(&self) -> Option<&crate::tree::Content> {
                with_value!(self, own => own.content())
            }

            /// The files that a device downloads for it by their hash.
            pub fn artifacts(&self) -> Option<&artifact::Artifacts> {
                with_value!(self, own => own.artifacts())
            }

            /// Whether a device undoes it once no role declares it. Otherwise the device leaves it as it is.
            pub fn is_pruned(&self) -> bool {
                with_value!(self, own => own.is_pruned())
            }

            pub(crate) fn take_members(&mut self, id: &ResourceId) -> Result<format::Members, String> {
                match self {
                    $($(Self::$variant(own) => <$spec>::take_members(own, id),)?)*
                    _ => Ok(format::Members::new()),
                }
            }

            /// The one spec that says what both do.
            pub(crate) fn merged(&self, other: &Self) -> Result<Self, merge::Conflict> {
                match (self, other) {
                    _ if self == other => Ok(self.clone()),
                    $($((Self::$variant(own), Self::$variant(other)) => <$spec>::merged(own, other).map(Self::$variant),)?)*
                    _ => Err(merge::Conflict::new()),
                }
            }

            pub(crate) fn is_ordered_like(&self, other: &Self) -> bool {
                match (self, other) {
                    _ if self == other => true,
                    $($((Self::$variant(own), Self::$variant(other)) => <$spec>::is_ordered_like(own, other),)?)*
                    _ => false,
                }
            }

            pub(crate) fn require(&self, graph: &mut graph::Graph, index: usize) -> Result<(), crate::Problem> {
                with_value!(self, own => own.require(graph, index))
            }

            pub(crate) fn imply(&self, graph: &mut graph::Graph, index: usize) {
                with_value!(self, own => own.imply(graph, index));
                providers::imply_for_path(graph, index);
            }

            pub(crate) fn is_useful_as_remedy(&self) -> bool {
                with_value!(self, own => own.is_useful_as_remedy())
            }

            pub(crate) fn effect(&self, change: &effect::Change) -> effect::Effect {
                with_value!(self, own => own.effect(change))
            }
        }
    };
}

pub(super) use kinds;
