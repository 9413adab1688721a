//! At most one value of each type, which lets the engine keep a kind's data without knowing what it is.

use std::{any::Any, cell::RefCell, rc::Rc};

#[derive(Default)]
pub struct TypeMap(RefCell<Vec<Rc<dyn Any>>>);

impl TypeMap {
    /// A value that is not there begins as the default.
    pub fn get<T: Default + 'static>(&self) -> Rc<RefCell<T>> {
        let found = self.0.borrow().iter().find_map(|value| value.clone().downcast().ok());
        found.unwrap_or_else(|| {
            let value = Rc::<RefCell<T>>::default();
            self.0.borrow_mut().push(value.clone());
            value
        })
    }
}
