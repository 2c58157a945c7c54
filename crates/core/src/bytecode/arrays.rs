//! numpy's arrays of up to two axes: making them, converting them, and computing on each element.

use super::instruction::Collection::{List, Tuple};
use super::machine::Machine;
use super::stop::{Flow, Stop, refuse};
use super::types::Type;
use super::value::{Array, Object, Value};
use super::versions::NumpyChange;
use crate::schedule::Op;

const MOST_AXES: usize = 2;

impl Machine<'_, '_> {
    /// The number in an array without axes, and anything else as it is.
    pub fn unboxed(&mut self, value: Value) -> Value {
        match self.object(value).as_deref() {
            Some(Object::Array(array)) if array.shape.is_empty() => array.items[0],
            _ => value,
        }
    }

    /// An array without axes.
    pub fn boxed(&mut self, number: Value) -> Flow<Value> {
        let array = self.array_of(number)?;
        self.make(Object::Array(array))
    }

    /// An array of one axis, whose `items` are of type `dtype` already.
    pub fn row(&mut self, dtype: Type, items: Vec<Value>) -> Flow<Value> {
        self.make(Object::Array(Array {
            dtype,
            shape: vec![items.len()],
            items,
        }))
    }

    /// The shape of `np.asarray(value)`, if that is an array that we model.
    pub fn shape_of(&mut self, value: Value) -> Flow<Option<Vec<usize>>> {
        let items = match self.object(value).as_deref() {
            None if value.is_number() => return Ok(Some(Vec::new())),
            Some(Object::Array(array)) => return Ok(Some(array.shape.clone())),
            Some(Object::Range(_)) => return Ok(Some(vec![self.len(value)?])),
            Some(Object::Items(List | Tuple, _)) => self.collect(value)?,
            Some(&Object::Instance(class, _, Some(_))) if self.is_named_tuple(class)? => {
                self.collect(value)?
            }
            _ => return Ok(None),
        };
        let mut inner = None;
        for &item in &items {
            let Some(shape) = self.nested(|machine| machine.shape_of(item))? else {
                return Ok(None);
            };
            if shape.len() == MOST_AXES || *inner.get_or_insert_with(|| shape.clone()) != shape {
                return Ok(None);
            }
        }
        Ok(Some(
            [vec![items.len()], inner.unwrap_or_default()].concat(),
        ))
    }

    /// `np.asarray(value)`
    pub fn array_of(&mut self, value: Value) -> Flow<Array> {
        if let Some(Object::Array(array)) = self.object(value).as_deref() {
            self.charge(array.items.len() / 4)?;
            return Ok(array.clone());
        }
        let Some(shape) = self.shape_of(value)? else {
            return self.cannot("makes an array of", value);
        };
        let mut numbers = Vec::new();
        self.flatten(value, &mut numbers)?;
        if numbers.is_empty() && shape.len() > 1 {
            return refuse("makes an array of empty rows, which cannot be followed");
        }
        let dtype = self.common_type(&numbers)?;
        let items = numbers
            .into_iter()
            .map(|number| self.converted(number, dtype))
            .collect::<Flow<_>>()?;
        Ok(Array {
            dtype,
            shape,
            items,
        })
    }

    /// For a value that has a shape, which bounds the recursion.
    fn flatten(&mut self, value: Value, numbers: &mut Vec<Value>) -> Flow<()> {
        let value = self.unboxed(value);
        if value.is_number() {
            numbers.push(value);
            return self.reserve(1);
        }
        self.collect(value)?
            .into_iter()
            .try_for_each(|item| self.flatten(item, numbers))
    }

    /// The type of an array that holds all of `numbers`.
    pub fn common_type(&mut self, numbers: &[Value]) -> Flow<Type> {
        self.charge(numbers.len())?;
        if numbers.is_empty() {
            return Ok(Type::Np64);
        }
        if self.are_all(numbers, Type::is_bool)? {
            return Ok(Type::NpBool);
        }
        if self.are_all(numbers, Type::is_whole)? {
            return Ok(Type::NpInt);
        }
        if self.are_all(numbers, |member| member.is_single() || member.is_bool())? {
            let is_of_numpy_1 = self.types_of(numbers)?.contains(&Type::Np32V1);
            return Ok(if is_of_numpy_1 {
                Type::Np32V1
            } else {
                Type::Np32
            });
        }
        Ok(Type::Np64)
    }

    pub fn converted(&mut self, number: Value, wanted: Type) -> Flow<Value> {
        if self.possible_types(number)? == wanted.into() {
            return Ok(number);
        }
        // For these an array holds an arbitrary number, where a scalar raises.
        if wanted == Type::NpInt
            && !self.possible_types(number)?.all(Type::is_whole)
            && !self.is_finite(number)?
        {
            return Err(Stop::Unmodelled(
                "makes a numpy integer of NaN or infinity, which cannot be followed".to_owned(),
            ));
        }
        self.compute(wanted.conversion(), &[number])
    }

    /// The type that numpy takes `dtype` for, if it is one that we model.
    pub fn dtype_named(&mut self, dtype: Value) -> Option<Type> {
        match dtype {
            Value::Native("float" | "np.float64" | "np.double" | "np.float_") => Some(Type::Np64),
            Value::Native("int" | "np.int64" | "np.int_") => Some(Type::NpInt),
            Value::Native("np.float32") if self.numpy_has(NumpyChange::OwnScalarRules) => {
                Some(Type::Np32)
            }
            Value::Native("np.float32") => Some(Type::Np32V1),
            _ => None,
        }
    }

    /// `np.array(value, dtype)`
    pub fn cast(&mut self, value: Value, dtype: Value) -> Flow<Value> {
        let mut array = self.array_of(value)?;
        if let Some(wanted) = self.dtype_named(dtype) {
            // From the numbers as they were given: a float beside them would have rounded the
            // integers.
            let mut numbers = Vec::new();
            self.flatten(value, &mut numbers)?;
            array.items = numbers
                .into_iter()
                .map(|number| self.converted(number, wanted))
                .collect::<Flow<_>>()?;
            array.dtype = wanted;
        }
        self.make(Object::Array(array))
    }

    /// `op` on numbers, or on each element where an argument is an array.
    pub fn broadcast(&mut self, op: Op, args: &[Value]) -> Flow<Value> {
        self.for_each_element(args, |machine, numbers| machine.compute(op, numbers))
    }

    /// Calls `function` with one number of each argument, for each element. The result is a number
    /// if no argument has an axis.
    pub fn for_each_element(
        &mut self,
        args: &[Value],
        function: impl Fn(&mut Self, &[Value]) -> Flow<Value>,
    ) -> Flow<Value> {
        let args: Vec<Value> = args.iter().map(|&arg| self.unboxed(arg)).collect();
        if args.iter().all(|arg| arg.is_number()) {
            return function(self, &args);
        }
        let operands = args
            .iter()
            .map(|&arg| self.operand(arg))
            .collect::<Flow<Vec<_>>>()?;
        let shape = operands
            .iter()
            .map(|operand| operand.shape.clone())
            .max_by_key(Vec::len)
            .unwrap_or_default();
        // numpy 1 promotes beside float32 by the values of the other operand.
        if operands
            .iter()
            .any(|operand| !shape.ends_with(&operand.shape) || operand.dtype == Type::Np32V1)
        {
            return refuse("combines arrays in a way that cannot be followed");
        }
        let count = shape.iter().product();
        self.reserve(count)?;
        self.charge(count)?;
        let mut items = Vec::new();
        for position in 0..count {
            let numbers: Vec<Value> = operands
                .iter()
                .map(|operand| operand.items[position % operand.items.len()])
                .collect();
            items.push(function(self, &numbers)?);
        }
        let typical = match items.first() {
            Some(&first) => first,
            None => function(
                self,
                &operands
                    .iter()
                    .map(|operand| Value::Number(operand.dtype.one()))
                    .collect::<Vec<_>>(),
            )?,
        };
        let dtype = self.type_of(typical)?;
        self.make(Object::Array(Array {
            dtype,
            shape,
            items,
        }))
    }

    /// A Python number stays one, since numpy promotes it less than its own.
    fn operand(&mut self, value: Value) -> Flow<Array> {
        if !value.is_number() {
            return self.array_of(value);
        }
        Ok(Array {
            dtype: self.type_of(value)?,
            shape: Vec::new(),
            items: vec![value],
        })
    }

    /// `array[position]`: a number, or a row.
    pub fn element(&mut self, array: &Array, position: usize) -> Flow<Option<Value>> {
        match array.shape[..] {
            [_] => Ok(array.items.get(position).copied()),
            [height, width] if position < height => self
                .row(
                    array.dtype,
                    array.items[position * width..][..width].to_vec(),
                )
                .map(Some),
            [_, _] => Ok(None),
            _ => refuse("goes through an array without axes, which cannot be followed"),
        }
    }

    /// The elements or rows of `array` at `positions`.
    pub fn selection(&mut self, array: &Array, positions: &[usize]) -> Flow<Value> {
        let inner = array.shape.get(1..).unwrap_or_default();
        let width: usize = inner.iter().product();
        self.reserve(positions.len() * width)?;
        let items = positions
            .iter()
            .flat_map(|position| &array.items[position * width..][..width])
            .copied()
            .collect();
        self.make(Object::Array(Array {
            dtype: array.dtype,
            shape: [&[positions.len()], inner].concat(),
            items,
        }))
    }

    /// The positions of the items that are true.
    pub fn true_positions(&mut self, tests: &[Value]) -> Flow<Vec<usize>> {
        self.charge(tests.len())?;
        let mut positions = Vec::new();
        for (position, &test) in tests.iter().enumerate() {
            if self.truth(test)? {
                positions.push(position);
            }
        }
        Ok(positions)
    }

    /// numpy's rules for float32 differ from one function and version to the next.
    pub fn require_no_single(&mut self, function: &str, values: &[Value]) -> Flow<()> {
        for &value in values {
            if self.shape_of(value)?.is_none() {
                continue;
            }
            let mut numbers = Vec::new();
            self.flatten(value, &mut numbers)?;
            let is_single_array = matches!(self.object(value).as_deref(), Some(Object::Array(array))
                if array.dtype.is_single());
            if is_single_array || self.possible_types_of_all(&numbers)?.any(Type::is_single) {
                return refuse(format!(
                    "passes float32 to `{function}`, which cannot be followed"
                ));
            }
        }
        Ok(())
    }
}
